//! Health, readiness, metrics and the status page. Nothing here changes anything.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::delivery::Shutdown;
use crate::error::ServiceError;
use crate::telemetry::{self, printable, secrets};

/// A thread that is blocked for this long makes no progress, so the daemon is not ready.
const NOT_READY_AFTER: Duration = Duration::from_secs(5);
/// This is longer than any call that blocks a thread and has a timeout.
const NOT_ALIVE_AFTER: Duration = Duration::from_secs(180);
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:";

pub async fn start(address: SocketAddr, shutdown: Shutdown) -> Result<(), ServiceError> {
    let failure = |error| {
        ServiceError::Misconfigured(format!("http.listen: cannot listen on {address}: {error}"))
    };
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .map_err(failure)?;
    tracing::info!(
        "serving http://{}/",
        listener.local_addr().map_err(failure)?
    );
    let routes = Router::new()
        .route(
            "/",
            get(async || typed("text/html; charset=utf-8", include_str!("status.html"))),
        )
        .route(
            "/status.js",
            get(async || typed("text/javascript; charset=utf-8", include_str!("status.js"))),
        )
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .with_state(shutdown);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

fn typed(content_type: &'static str, body: impl IntoResponse) -> impl IntoResponse {
    (
        [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ],
        body,
    )
}

async fn metrics(State(shutdown): State<Shutdown>) -> impl IntoResponse {
    let ready = telemetry::gauge("ready", "1 while no component is stalled", &[]);
    ready.set(f64::from(obstacles(&shutdown).is_empty()));
    typed(
        "text/plain; version=0.0.4; charset=utf-8",
        telemetry::exposition(),
    )
}

async fn health() -> impl IntoResponse {
    answer(lines(telemetry::blocked_for(NOT_ALIVE_AFTER)))
}

async fn readiness(State(shutdown): State<Shutdown>) -> impl IntoResponse {
    answer(obstacles(&shutdown))
}

/// A line for each reason not to be ready.
fn obstacles(shutdown: &Shutdown) -> String {
    let mut reasons = telemetry::stalls();
    for (component, reason) in telemetry::blocked_for(NOT_READY_AFTER) {
        reasons.entry(component).or_insert(reason);
    }
    if shutdown.is_requested() {
        reasons.insert("daemon".to_owned(), "it is stopping".to_owned());
    }
    lines(reasons)
}

fn lines(reasons: impl IntoIterator<Item = (String, String)>) -> String {
    let line =
        |(component, reason)| printable(&secrets::mask(&format!("{component}: {reason}"))) + "\n";
    reasons.into_iter().map(line).collect()
}

fn answer(trouble: String) -> impl IntoResponse {
    let answer = if trouble.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, trouble)
    };
    typed("text/plain; charset=utf-8", answer)
}
