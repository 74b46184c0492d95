"""Getting the first pass of files: from the cache, or else by reading them."""

from __future__ import annotations

from typing import Callable

from ...disk import real_path
from ..linking.project import Packed, home
from .cache import Cache
from .one_file import Job, Scanned
from .processes import Result, first_passes


class Store:
    def __init__(self, *, is_cached: bool) -> None:
        self._is_cached = is_cached
        self._caches: dict[str, Cache] = {}  # by the home of each file that was named

    def results(self, jobs: list[Job]) -> list[Result]:
        """For the files that were named, in the order of their jobs."""
        for folder in dict.fromkeys(home(real_path(job.path)) for job in jobs):
            if self._is_cached and folder not in self._caches:
                self._caches[folder] = Cache(folder)
        return self._cached_or_read(jobs, Cache.get)

    def summaries(self, paths: list[str]) -> dict[str, Packed | None]:
        """For files that were not named, and so get no findings."""
        jobs = [Job(path, frozenset(), {}) for path in paths]
        results = self._cached_or_read(jobs, lambda cache, job: cache.of_any_job(job.path))
        return {
            path: result.summary if isinstance(result, Scanned) else None
            for path, result in zip(paths, results)
        }

    def save(self) -> None:
        for cache in self._caches.values():
            cache.save()

    def _cached_or_read(
        self, jobs: list[Job], look_up: Callable[[Cache, Job], Scanned | None]
    ) -> list[Result]:
        if not self._caches:
            return first_passes(jobs)
        results: list[Result] = [look_up(self._cache_of(job), job) for job in jobs]
        missing = [place for place, result in enumerate(results) if result is None]
        for place, result in zip(missing, first_passes([jobs[place] for place in missing])):
            results[place] = result
            if isinstance(result, Scanned):
                self._cache_of(jobs[place]).put(jobs[place], result)
        return results

    def _cache_of(self, job: Job) -> Cache:
        """A dependency's files are kept with the project, so that they push no other one out."""
        return self._caches.get(home(real_path(job.path))) or next(iter(self._caches.values()))
