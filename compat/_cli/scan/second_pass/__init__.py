"""The second pass: the files of a project are judged together, and their findings are settled."""
