def chat_calls(model):
    """How many calls the language model has had. Embeddings are not counted."""
    return sum("messages" in request.body for request in model.requests)
