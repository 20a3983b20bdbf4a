"""Stores and describes videos: those that `broad` finds, and those in any item's `file_urls`."""

from webcrawl.items import Video
from webcrawl.media.sniffing import VIDEO
from webcrawl.pipelines.media import MediaPipeline


class VideoPipeline(MediaPipeline):
    item_class = Video
    kinds = (VIDEO,)
