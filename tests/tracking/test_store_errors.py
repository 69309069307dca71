from ann_exp.tracking.store_errors import redact_store_credentials


def test_url_credentials_and_tracking_password_are_redacted(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "hunter2")
    redacted = redact_store_credentials("postgresql://me:p@ss@db/x hunter2")
    assert redacted == "postgresql://db/x ***"
