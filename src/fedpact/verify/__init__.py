"""Every recheck of what a run or an owner's folder holds. It needs no data, no PyTorch and none of the user's code."""
