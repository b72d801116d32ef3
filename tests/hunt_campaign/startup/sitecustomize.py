"""Plant the campaign's present fault in each fresh interpreter, such as the one that replays a script."""

import os

if "HOOKMATRIX_CAMPAIGN_FAULT" in os.environ:
    import planted

    planted.plant(*os.environ["HOOKMATRIX_CAMPAIGN_FAULT"].split())
