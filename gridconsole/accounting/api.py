from ninja import Router

router = Router(tags=["Usage reports"])
