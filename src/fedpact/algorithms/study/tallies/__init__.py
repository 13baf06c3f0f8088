"""What a summary and survival curves share: both count rows in bins, which a first look places."""
