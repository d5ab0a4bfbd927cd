"""What a run needs beyond any other stack's when its items are ptychographic scans."""
