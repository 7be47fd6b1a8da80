"""A workflow as a picture: which steps share a box, where boxes and arrows go, and how each looks now."""
