"""Images, video and PDF: telling them by their bytes, describing them and storing them.

`images`, `svg`, `video` and `pdf` load decoder libraries, so only `worker` imports them.
"""
