"""Stores every file in an item's `file_urls`, and describes the images, videos and PDFs."""

from webcrawl.media.sniffing import KINDS, OTHER
from webcrawl.pipelines.media import MediaPipeline


class FilesPipeline(MediaPipeline):
    kinds = (*KINDS, OTHER)
