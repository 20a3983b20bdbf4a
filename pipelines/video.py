"""Stores and describes videos: those that `broad` finds, and those in any item's `file_urls`."""

from webcrawl.extraction.file_formats import VIDEO
from webcrawl.features.media.components.pipeline import MediaPipeline
from webcrawl.items import Video


class VideoPipeline(MediaPipeline):
    item_class = Video
    kinds = (VIDEO,)
