"""Stores and describes PDFs: those that `broad` finds, and those in any item's `file_urls`."""

from webcrawl.extraction.file_formats import PDF
from webcrawl.features.media.components.pipeline import MediaPipeline
from webcrawl.items import Pdf


class PdfPipeline(MediaPipeline):
    item_class = Pdf
    kinds = (PDF,)
