from ann_exp.reporting.plots.labels import estimate_label_width, shorten_labels


def test_long_labels_lose_their_common_prefix():
    labels = [f"Very long department name number {n} with costs and fees" for n in (1, 12)]
    assert shorten_labels(labels) == ["…1 with costs and fees", "…12 with costs and fees"]


def test_short_labels_are_unchanged():
    assert shorten_labels(["class a", "class b"]) == ["class a", "class b"]


def test_wide_characters_count_twice_in_label_width():
    assert estimate_label_width(["年齢"]) == estimate_label_width(["abcd"])
