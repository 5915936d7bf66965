//! Health, readiness, metrics and the status page. Nothing here changes anything.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::error::ServiceError;
use crate::source::Control;
use crate::telemetry::{self, printable, secrets};

/// Longer than any drain or commit, during which a source's loop stands still.
const STUCK_AFTER: Duration = Duration::from_secs(180);
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:";

pub async fn start(address: SocketAddr, control: Arc<Control>) -> Result<(), ServiceError> {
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
        .with_state(control);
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

async fn metrics(State(control): State<Arc<Control>>) -> impl IntoResponse {
    let ready = telemetry::gauge("ready", "1 while no component is stalled", &[]);
    ready.set(f64::from(obstacles(&control).is_empty()));
    typed(
        "text/plain; version=0.0.4; charset=utf-8",
        telemetry::exposition(),
    )
}

async fn health(State(control): State<Arc<Control>>) -> impl IntoResponse {
    let stuck = control
        .since_last_turn()
        .filter(|since| *since > STUCK_AFTER);
    answer(
        stuck
            .map(|since| {
                format!(
                    "the consumer's loop has not turned for {} s\n",
                    since.as_secs()
                )
            })
            .unwrap_or_default(),
    )
}

async fn readiness(State(control): State<Arc<Control>>) -> impl IntoResponse {
    answer(obstacles(&control))
}

/// A line for each reason not to be ready.
fn obstacles(control: &Control) -> String {
    let stopping = control
        .deadline()
        .map(|_| ("daemon".to_owned(), "it is stopping".to_owned()));
    let line =
        |(component, reason)| printable(&secrets::mask(&format!("{component}: {reason}"))) + "\n";
    telemetry::stalls()
        .into_iter()
        .chain(stopping)
        .map(line)
        .collect()
}

fn answer(trouble: String) -> impl IntoResponse {
    let answer = if trouble.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, trouble)
    };
    typed("text/plain; charset=utf-8", answer)
}
