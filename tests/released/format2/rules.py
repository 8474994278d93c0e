def mentions_plot(texts):
    return [float("plot" in text) for text in texts]
