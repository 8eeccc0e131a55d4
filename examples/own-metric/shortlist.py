"""For an application that shows five suggestions: is the float model's answer still among them?"""


def answer_in_top5(outputs, reference, label):
    return reference["logits"].argmax() in outputs["logits"][0].argsort()[-5:]
