"""Several workers on one crawl: who owns which shard, and the links that pass between them."""
