from nearkin import Index


def test_self_is_excluded_by_row_number():
    _, rows = Index([[2], [2], [2], [7]]).query(None, 2)
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
