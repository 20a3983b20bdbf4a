"""Pages that come with status 200, but say that there is no such page."""

from __future__ import annotations

import re
from functools import cache

_SHORT_TEXT, _MODEST_TEXT = 300, 2000
_OPENING = 200
_PHRASES = (
    r"(?:error |http |خطای )?(?:404|۴۰۴)(?: error)?\W{1,3}(?:page |file )?not found"
    r"|(?:error|erreur|fehler|ошибка|خطای|خطا) (?:404|۴۰۴)|404 error|nothing (?:was )?found"
    r"|(?:page|file|article|product|post|content|url|item)\b[^\n]{0,80}?"
    r" (?:not (?:be )?found|(?:cannot|can.t|couldn.t) be found|(?:does not|doesn.t) exist"
    r"|no longer exists)|(?:can.?t|cannot|couldn.t|could not) find (?:the|that|this) page"
    r"|no such page"
    r"|(?:صفحه|مطلب|خبر|محصول|برگه|چ[یي]ز[یي])[^\n]{0,50}?(?:(?:[یي]افت|پ[یي]دا) نشد|وجود ندارد)"
    r"|الصفحة[^\n]{0,30}?غير موجودة|لم يتم العثور على الصفحة"
    r"|seite (?:wurde )?nicht gefunden|page (?:introuvable|non trouvée)|pagina non trovata"
    r"|página (?:no|não) encontrada|pagina niet gevonden|sayfa bulunamadı|страница не найдена"
    r"|页面不存在|页面未找到|找不到页面|ページが見つかりません|페이지를 찾을 수 없습니다"
)
_TITLE_PARTS = re.compile(r" [-|–—·:»] |\n")


@cache
def _phrase() -> re.Pattern[str]:
    return re.compile(_PHRASES)


def is_soft_404(title: str | None, text: str, *, repeats_another: bool) -> bool:
    """An article about missing pages uses the same phrases, so they count only on a thin page."""
    if len(text) > _MODEST_TEXT and not repeats_another:
        return False
    opening = f"{(title or '')[:_OPENING]}\n{text[:_OPENING]}".lower()
    is_thin = repeats_another or len(text) < _SHORT_TEXT
    if title and title.strip().lower() in ("404", "۴۰۴", "not found"):
        return is_thin
    if is_thin:
        return any(_phrase().search(line.strip(" .!")) for line in opening.split("\n"))
    return any(_phrase().fullmatch(part.strip(" .!")) for part in _TITLE_PARTS.split(opening)[:4])
