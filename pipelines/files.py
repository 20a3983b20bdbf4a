"""Stores every file in an item's `file_urls`, and describes the images, videos and PDFs."""

from webcrawl.extraction.file_formats import KINDS, OTHER
from webcrawl.features.media.components.pipeline import MediaPipeline


class FilesPipeline(MediaPipeline):
    kinds = (*KINDS, OTHER)
