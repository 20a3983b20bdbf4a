"""Stores and describes images: those that `broad` finds, and any item's `image_urls`."""

from webcrawl.items import Image
from webcrawl.media.sniffing import IMAGES
from webcrawl.pipelines.media import MediaPipeline


class ImagesPipeline(MediaPipeline):
    item_class = Image
    kinds = (IMAGES,)
    fields = ("IMAGES", "image_urls", "images")
