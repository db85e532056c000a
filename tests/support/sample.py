"""A small corpus with a superseded version, a future one and a restricted document."""

STAFF = {"user": "u-1", "groups": ["staff"]}
COMPLIANCE = {"user": "u-2", "groups": ["staff", "compliance"]}


def _expenses(version, start, days):
    return {
        "id": "expenses",
        "title": "Travel expenses",
        "version": version,
        "effective_from": start,
        "text": f"Expense claims must be submitted within {days} days of returning from a trip.",
        "metadata": {"department": "finance", "pages": 3},
    }


def _document(name, title, text, **fields):
    return {"id": name, "title": title, "text": text, "effective_from": "2020-01-01", **fields}


DOCUMENTS = [
    _expenses("1", "2020-01-01", 60),
    _expenses("2", "2024-01-01", 30),
    _expenses("3", "2999-01-01", 14),
    _document(
        "overdrafts",
        "Overdrafts",
        "An unarranged overdraft incurs interest at 19.9% and a fee of 5 pounds a month.",
        metadata={"department": "retail", "pages": 12, "tags": ["fees", "accounts"]},
    ),
    _document("errors", "Payment errors", "Code PAY-4012 means the beneficiary account is closed."),
    _document("leave", "Annual leave", "Employees accrue 25 days of paid annual leave each year."),
    _document(
        "monitoring",
        "Transaction monitoring",
        "Cash deposits above 8,000 pounds in a week raise a structuring alert.",
        groups=["compliance"],
    ),
]
