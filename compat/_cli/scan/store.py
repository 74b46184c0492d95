"""Getting the first pass of files: from the cache, or else by reading them."""

from __future__ import annotations

from ..disk import real_path
from .cache import Cache
from .files import Job, Scanned
from .linking.project import Packed, home
from .processes import Result, first_passes


class Store:
    def __init__(self, *, is_cached: bool) -> None:
        self._is_cached = is_cached
        self._caches: dict[str, Cache] = {}  # by home

    def results(self, jobs: list[Job]) -> list[Result]:
        """In the order of the jobs."""
        if not self._is_cached:
            return first_passes(jobs)
        results: list[Result] = [self._cache_of(job).get(job) for job in jobs]
        missing = [place for place, result in enumerate(results) if result is None]
        for place, result in zip(missing, first_passes([jobs[place] for place in missing])):
            results[place] = result
            if isinstance(result, Scanned):
                self._cache_of(jobs[place]).put(jobs[place], result)
        return results

    def summaries(self, paths: list[str]) -> dict[str, Packed | None]:
        """For files that were not named, and so get no findings."""
        results = self.results([Job(path, frozenset(), {}) for path in paths])
        return {
            path: result.summary if isinstance(result, Scanned) else None
            for path, result in zip(paths, results)
        }

    def save(self) -> None:
        for cache in self._caches.values():
            cache.save()

    def _cache_of(self, job: Job) -> Cache:
        folder = home(real_path(job.path))
        if folder not in self._caches:
            self._caches[folder] = Cache(folder)
        return self._caches[folder]
