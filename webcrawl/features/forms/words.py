"""The words that tell what a form is for, in the web's main languages.

Each list holds whole words, or stems that end in "*". Scripts without spaces match anywhere.
"""

from __future__ import annotations

import re
from functools import cached_property
from urllib.parse import unquote

from webcrawl.persian import fold, without_accents

_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SEPARATORS = re.compile(r"[\x00-/:-@\[-`{-\xbf\u060c\u061b\u061f\u2000-\u206f]+|(?<=[a-z])\d+")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]")


def plain(text: str) -> str:
    """Lower-case words without accents, split at punctuation and in camelCase."""
    text = _CAMEL_CASE_BREAK.sub(" ", unquote(text))
    if not text.isascii():
        text = without_accents(fold(text), "NFD").replace("ı", "i")
    return _SEPARATORS.sub(" ", text.lower()).strip()


class Words:
    """A list of words to look for in text. In it, "-" stands for a space that may be left out."""

    def __init__(self, listed: str) -> None:
        self._listed = listed

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        spaced, unspaced = [], []
        for word in self._listed.split():
            written = " ?".join(map(plain, word.split("-")))
            if _UNSPACED.search(word):
                unspaced.append(written)
            else:
                spaced.append(written + r"\S*" * word.endswith("*"))
        return re.compile("|".join([rf"(?<!\S)(?:{'|'.join(spaced)})(?!\S)", *unspaced]))

    def within(self, text: str) -> bool:
        return bool(self._pattern.search(plain(text)))

    def matches(self, text: str) -> bool:
        return bool(self._pattern.fullmatch(plain(text)))


#: A form that has one of these anywhere may change something on the site.
STATE_CHANGING = Words("""
    log-in log-on log-out log-off sign-in sign-on sign-up sign-out register registration
    unsub* subscribe* subscription* newsletter* opt-out opt-in delete* remove* destroy erase purge
    cancel* revoke deactivate activate confirm* approve reject add-to* add-item add-cart cart
    basket checkout buy* purchase pay payment* donat* vote* voting poll polls comment reply
    feedback invite upload* wishlist coupon captcha send-mail send-to mail-to place-order order-now
    book-now tell-a-friend
    anmeld* abmeld* einloggen ausloggen registrier* abonn* abbestell* losch* loesch* entfernen
    warenkorb kaufen bestellen abstimm* kommentar
    connexion deconne* inscri* desinscri* desabonn* supprim* panier acheter commander voter
    commentaire iniciar-sesion cerrar-sesion registrar* registrate suscri* darse-de-baja eliminar
    borrar carrito comprar votar comentar* excluir remover carrinho assinar cadastr* descadastr*
    accedi iscriv* disiscri* elimina carrello acquista vota inloggen uitloggen afmelden aanmelden
    verwijder* winkelwagen zaloguj wyloguj usun koszyk* wypisz* glosuj
    giris-yap cikis* kayit-ol abone* sil sepet* satin-al oy-ver yorum*
    войти вход выйти выход регистрац* зарегистр* подпис* отпис* удал* корзин* купить заказать
    голосов* проголос* коммент*
    ورود خروج ثبت-نام عضویت اشتراک خبرنامه لغو حذف سبد پرداخت افزودن رای-دادن ثبت-رای نظرسنجی
    دیدگاه ارسال-نظر ثبت-نظر ثبت-سفارش
    تسجیل الدخول الخروج الاشتراک اشترک الغاء احذف السلة شراء تصویت تعلیق
    hapus keranjang berlangganan đăng-nhập đăng-xuất đăng-ký xóa giỏ-hàng
    登录 登入 登出 注销 注册 註冊 订阅 訂閱 退订 删除 刪除 购物车 購物車 购买 投票 评论
    ログイン ログアウト 登録 購読 配信停止 削除 カート 購入 コメント
    로그인 로그아웃 가입 구독 삭제 장바구니 구매 투표 댓글
""")
#: These mean a change only on a button or in an action's URL. Elsewhere they may be a topic.
ACTION_VERBS = Words("""
    add create save update edit set send post publish order book reserve join follow like
    leave stop quit rate report flag share contact enable disable toggle reset mark move ban block
    accept decline bid transfer withdraw redeem claim apply-now restart reboot shutdown run execute
    trash clear mail email sms notify alert request submit-order
    senden absenden speichern hinzufugen andern envoyer enregistrer ajouter modifier reserver
    enviar guardar salvar anadir agregar adicionar reservar invia salva aggiungi verstuur* opslaan
    toevoegen wyslij zapisz dodaj gonder kaydet ekle отправ* сохран* добав*
    ارسال ثبت ذخیره خرید سفارش رزرو رای ویرایش تایید تماس حفظ اضف ارسل kirim simpan beli gửi lưu
    发送 發送 保存 添加 送信 追加 予約 보내기 저장 추가
""")
#: Actions whose names are as often nouns: /book/search, /post/list.
ALSO_NOUNS = Words("book post report order block share rate mail contact alert request خرید")
PERSONAL = Words("""
    password* passwd pass pwd pin otp e-mail* mail phone* tel telephone mobile user-name user-id
    first-name last-name full-name your-name fname lname surname birth* dob ssn iban cvv cvc
    card-number credit-card street message quantity qty amount recipient
    passwort kennwort vorname nachname telefon* nachricht mot-de-passe courriel prenom contrasena
    correo telefono apellido* senha telefone cognome wachtwoord haslo sifre parola e-posta
    пароль почта телефон фамилия
    رمز گذرواژه کلمه-عبور ایمیل رایانامه پست-الکترونیک* تلفن موبایل شماره-همراه کد-ملی نام-کاربری
    نام-خانوادگی نام-شما پیام المرور البرید الهاتف
    密码 密碼 邮箱 电话 手机号 姓名 パスワード メール 電話 氏名 비밀번호 이메일 전화
""")
SEARCHING = Words("""
    search* find* filter* browse lookup look-up query keyword* catalog* results locator sitesearch
    quicksearch such* finden filtern katalog* recherch* chercher trouver filtrer busca* busqueda
    filtrar pesquis* procurar cerca ricerca filtra zoek* szukaj wyszuk* ara arama filtrele sok sog
    haku hae hledat kereses cauta* αναζητηση поиск* найти искать фильтр* пошук
    جست-جو* جست-و-جو* بگرد بیاب فیلتر کلید-واژه بحث البحث ابحث تصفیة חיפוש חפש खोज* cari pencarian
    tìm-kiếm 搜索 搜尋 查询 查詢 检索 筛选 検索 絞り込 검색 ค้นหา
""")
QUERY_NAMES = Words("q s k kw qs qt term terms")
SHOWING = Words("""
    show view display anzeigen afficher voir mostrar ver mostra toon pokaz goster listele
    показать نمایش مشاهده عرض 显示 查看 表示 보기
""")
ANY = Words("""
    any all alle beliebig tous toutes todos todas cualquier* tutti tutte wszystk* tumu hepsi все
    любой любая همه تمام* الکل جمیع semua 全部 所有 不限 すべて 전체
""")
CHOOSE = Words(
    "select choose please bitte choisi* seleccion* selecion* seçiniz выберите انتخاب اختر 选择 選択"
)
SORTING = Words("""
    sort* order order-by ordering direction dir asc desc ascending descending relevance newest
    oldest reihenfolge tri trier orden ordenar ordina* sirala* сортир* مرتب* ترتیب جدید-ترین صعودی
    نزولی 排序 並び 정렬
""")
PAGE_SIZE = Words("""
    per-page page-size limit rows num rpp pp hits count max-results pro-seite par-page por-pagina
    در-صفحه در-هر-صفحه 每页 表示件数
""")
PREFERENCES = Words(
    "lang language locale currency theme skin style font sprache langue idioma زبان"
)
YEAR = Words("year yr jahr annee ano anno jaar rok yil год سال السنة 年份 연도")
POSTCODE = Words(
    "zip zip-code post-code postal* plz postleitzahl cep индекс کد-پستی 邮编 郵便番号 우편번호"
)
#: Boxes that narrow a search by a range, and give the most when they are left empty.
RANGE_LIMITS = Words(
    "min max from to since until before after price date radius distance از تا قیمت"
)
NEXT = Words("""
    next older more weiter nachste suivant* siguiente proxim* successiv* avanti volgende nastepn*
    sonraki далее следующ* вперед بعد بعدی التالی 下一页 下一頁 次へ 다음
""")
#: Hidden fields that hold a token or the referring page, and do not say what is searched.
INCIDENTAL = Words(
    "csrf* xsrf token nonce sid session* from ref* source src origin return* redirect* back next "
    "time* ts rand* utm"
)
