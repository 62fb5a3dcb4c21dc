//! What every request must pass, whatever it asks for, and the headers on every answer.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{self, AsHeaderName, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::time::timeout;

use super::server::{Peer, TIME_TO_ASK};
use super::{App, Refusal};
use crate::config::ConsoleConfig;

const MOST_BODY_BYTES: usize = 16 << 10;

/// A handler may set its own of any of these.
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub(super) fn text_of(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

pub(super) async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match screen(&app, request).await {
        Ok(request) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn screen(app: &App, request: Request) -> Result<Request, Refusal> {
    let (head, body) = request.into_parts();
    let config = &app.config().console;
    let forbid = |why: &str| Err(Refusal::new(StatusCode::FORBIDDEN, why));
    // For the moment between a reload that removes the password and the socket's move to loopback.
    if config.password.is_none() && !head.extensions.get::<Peer>().is_some_and(|peer| peer.ip.is_loopback()) {
        return forbid("With no console.password, the console answers only its own machine.");
    }
    let host = text_of(&head.headers, header::HOST).unwrap_or_default();
    if !is_own_host(host, &app.machine, config) {
        return forbid(
            "The console does not answer to this name. Use its IP address, or add the name to console.names.",
        );
    }
    if !is_from_own_page(&head.method, &head.headers, host) {
        return forbid("A request must come from the console's own page. From a script, send the header X-Culler: 1.");
    }
    match timeout(TIME_TO_ASK, to_bytes(body, MOST_BODY_BYTES)).await {
        Ok(Ok(bytes)) => Ok(Request::from_parts(head, Body::from(bytes))),
        Ok(Err(_)) => Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "A request may hold at most 16 KiB.")),
        Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "The request did not arrive in time.")),
    }
}

/// Any other name could be a stranger's, pointed at this machine to make a browser trust it: DNS rebinding.
fn is_own_host(host: &str, machine: &str, config: &ConsoleConfig) -> bool {
    let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else { return false };
    let name = authority.host().trim_end_matches('.');
    let is = |known: &str| name.eq_ignore_ascii_case(known);
    // Anyone on the network can claim these, so they count only behind a password.
    let is_on_network = || is(machine) || is(&format!("{machine}.local")) || config.names().any(is);
    name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || is("localhost")
        || config.password.is_some() && is_on_network()
}

/// Another site may link to the console, and nothing more. No browser lets it add a header of its own choice.
fn is_from_own_page(method: &Method, headers: &HeaderMap, host: &str) -> bool {
    let only_reads = matches!(*method, Method::GET | Method::HEAD);
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, its)| its.eq_ignore_ascii_case(host));
    let is_link = only_reads && text_of(headers, "sec-fetch-mode") == Some("navigate");
    text_of(headers, header::ORIGIN).is_none_or(is_own)
        && (is_link || matches!(text_of(headers, "sec-fetch-site"), None | Some("same-origin" | "none")))
        && (only_reads || headers.contains_key("x-culler"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_on_the_network_count_only_behind_a_password() {
        let open = ConsoleConfig::default();
        let locked: ConsoleConfig = toml::from_str("password = 'long enough'\nnames = 'a.test, b.test'").unwrap();
        let hosts = [
            ("127.0.0.1:8420", true, true),
            ("[::1]:8420", true, true),
            ("LocalHost", true, true),
            ("sorter:8420", false, true),
            ("Sorter.local.:8420", false, true),
            ("b.test", false, true),
            ("sorter.other.test", false, false),
            ("127.0.0.1.other.test", false, false),
            ("other.test@localhost", false, false),
            ("", false, false),
        ];
        for (host, when_open, when_locked) in hosts {
            let answers = [&open, &locked].map(|config| is_own_host(host, "sorter", config));
            assert_eq!(answers, [when_open, when_locked], "{host}");
        }
    }
}
