"""Stores and describes PDFs: those that `broad` finds, and those in any item's `file_urls`."""

from webcrawl.items import Pdf
from webcrawl.media.sniffing import PDF
from webcrawl.pipelines.media import MediaPipeline


class PdfPipeline(MediaPipeline):
    item_class = Pdf
    kinds = (PDF,)
