"""Stores and describes images: those that `broad` finds, and any item's `image_urls`."""

from webcrawl.extraction.file_formats import IMAGES
from webcrawl.features.media.components.pipeline import MediaPipeline
from webcrawl.items import Image


class ImagesPipeline(MediaPipeline):
    item_class = Image
    kinds = (IMAGES,)
    fields = ("IMAGES", "image_urls", "images")
