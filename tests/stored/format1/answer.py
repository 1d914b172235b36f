def scale(x):
    return {"y": 3 * x}
