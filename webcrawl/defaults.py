"""Every default that webcrawl adds or changes, with its reason. docs/settings.md is the manual."""

# The crawl folder. With no CRAWL_DIR, one is chosen under CRAWLS_ROOT.
CRAWL_DIR = None
CRAWLS_ROOT = "crawls"
# Crawl folders whose archives stand in for the network.
REPLAY_DIR: list[str] = []
# The most work that a crash can undo, in seconds.
CHECKPOINT_INTERVAL = 1.0
# Stopping this early leaves room for the requests in flight and for the store's compactions.
MIN_FREE_DISK = 500_000_000
WARC_ENABLED = True
# The size that the WARC standard suggests.
WARC_MAX_SIZE = 1_000_000_000

# Processes on this machine, or "auto" for one on each core.
CRAWL_WORKERS = "1"
# Set to join the crawl named REDIS_CRAWL (by default, after its spider) in that Redis.
REDIS_URL = None
REDIS_CRAWL = None
# A node that is silent for this many seconds loses its shards. Shorter risks false alarms.
SHARD_LEASE = 10.0

# Politeness. A URL or an email address in CRAWL_CONTACT goes into the User-Agent.
CRAWL_CONTACT = None
ROBOTSTXT_OBEY = True
DOWNLOAD_DELAY = 1.0
# Jitter only adds to the delay, so it would only slow the crawl.
DOWNLOAD_DELAY_JITTER = 0.0
CONCURRENT_REQUESTS_PER_DOMAIN = 1
# Many small sites share one server.
CONCURRENT_REQUESTS_PER_ADDRESS = 8
AUTOTHROTTLE_ENABLED = True
# A host spends at most a fifth of its time on us.
AUTOTHROTTLE_TARGET_CONCURRENCY = 0.2
AUTOTHROTTLE_START_DELAY = 1.0
AUTOTHROTTLE_MAX_DELAY = 60.0
# The first pause after a failure. It doubles with each failure in a row.
HOST_BACKOFF = 1.0
# Outlasts a restart or a deploy. Past it a host is parked, and does not keep the crawl from ending.
HOST_MAX_WAIT = 300.0

# Downloads. At one request a second for each host, speed comes from having many hosts open.
CONCURRENT_REQUESTS = 256
DOWNLOAD_TIMEOUT = 60.0
# Google reads the first 15 MB of a page. The limit holds again after decompression.
DOWNLOAD_MAXSIZE = 16 * 2**20
# Whether a response past a limit is cut and kept, or fails as it does in Scrapy.
DOWNLOAD_KEEP_TRUNCATED = False
# Scrapy's 5 MB would cap the rate.
RESPONSE_MAX_ACTIVE_SIZE = 64 * 2**20
DOWNLOAD_VERIFY_CERTIFICATES = True
# Sites that choose by Accept-Language should give their own language, not English.
DEFAULT_REQUEST_HEADERS = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
# Escaped, a Persian letter takes six characters, so Scrapy's 2,083 loses real pages.
URLLENGTH_LIMIT = 8000
REDIRECT_MAX_TIMES = 20
RETRY_TIMES = 2
ALLOWED_NETWORKS: list[str] = []
DNS_SERVERS: list[str] = []
DNSCACHE_SIZE = 100_000
DNS_TIMEOUT = 10.0

# Pages. "precise" finds the main text a little better at seven times the cost; "none" skips it.
TEXT_EXTRACTOR = "fast"
PAGE_MAX_LINKS = 50_000
PAGE_MAX_NESTING = 2048
# For each search form, with its further result pages. Most forms dry up long before.
FORM_MAX_SUBMISSIONS = 1000
# The features of seeded spiders, by order. BROAD_FEATURES adds more, or has None to switch one off.
BROAD_FEATURES_BASE = {
    "webcrawl.features.revisits.feature.Revisits": 100,
    "webcrawl.features.sitemaps.feature.Sitemaps": 300,
    "webcrawl.features.forms.feature.Forms": 350,
    "webcrawl.features.media.feature.Media": 400,
    "webcrawl.features.rendering.feature.Rendering": 450,
    "webcrawl.features.traps.feature.Traps": 500,
    "webcrawl.features.ordering.feature.Ordering": 900,
}
BROAD_FEATURES: dict[str, int | None] = {}

# Media. A file past its kind's limit is skipped. They stream to disk, so memory is no concern.
IMAGES_MAX_SIZE = 64 * 2**20
PDF_MAX_SIZE = 256 * 2**20
VIDEO_MAX_SIZE = 4 * 2**30
# For other files, which only `file_urls` asks for.
FILES_MAX_SIZE = 2**30
# Smaller images are tracking pixels and spacers. The smallest icons have 16.
IMAGES_MIN_WIDTH = 8
IMAGES_MIN_HEIGHT = 8
MEDIA_THUMBNAIL_SIZE = 256
# Decoder processes. 0 is one for each core, from 2 to 8.
MEDIA_DECODERS = 0
# For each file: seconds of CPU, for thousands of pages, and bytes, for 100 megapixels.
MEDIA_DECODER_TIMEOUT = 120.0
MEDIA_DECODER_MEMORY = 2**30

# Rendering. With no RENDER_BROWSER, Chromium is looked for on PATH.
RENDER_BROWSER = None
# Pages open at once in a worker's browser. Each is a process of its own.
RENDER_TABS = 4
# Seconds for a page's scripts. Waiting for a host's turn does not count.
RENDER_TIMEOUT = 30.0
# For one page. At a host's usual pace, that is over two minutes.
RENDER_REQUESTS = 150

# Prometheus metrics are served only if a port is set. They need no password, hence loopback.
METRICS_PORT = None
METRICS_ADDRESS = "127.0.0.1"

# No control port: the remote control runs Python for whoever connects.
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False

LOG_LEVEL = "INFO"
LOGSTATS_INTERVAL = 10.0
PROGRESS_ENABLED = True
RETRY_GIVE_UP_LOG_LEVEL = "DEBUG"
FEED_EXPORT_ENCODING = "utf-8"
ASYNCIO_EVENT_LOOP = "uvloop.Loop"

SCHEDULER = "webcrawl.components.scheduler.Scheduler"
DOWNLOADER = "webcrawl.components.downloader.Downloader"
DUPEFILTER_CLASS = "webcrawl.components.dupefilter.BloomDupeFilter"
LOG_FORMATTER = "webcrawl.terminal.logs.LogFormatter"
