from ninja import Router

router = Router(tags=["Recommendations"])
