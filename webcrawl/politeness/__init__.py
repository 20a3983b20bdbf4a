"""When a host may be asked, and for what: delays, failures and robots.txt. Time is an argument."""
