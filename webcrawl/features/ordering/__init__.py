"""The order of fetching: by importance, by topic or by depth, with a share for each domain."""
