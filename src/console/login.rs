//! The password: who has shown it, and how often it may be guessed.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::guard::text_of;
use super::server::Peer;
use super::{App, Refusal, assets, lock};
use crate::config::Password;

const FREE_GUESSES: u32 = 5;
/// Each wrong guess is forgiven after this long.
const GUESS_COST: Duration = Duration::from_secs(10);
/// Any more share one allowance.
const MOST_GUESSERS: usize = 64;
const COOKIE_DAYS: u32 = 90;
/// The longest that signing in waits for the disk.
const KEY_PATIENCE: Duration = Duration::from_secs(3);

type Key = [u8; 32];

#[derive(Default)]
pub(super) struct Keeper {
    key: OnceCell<Key>,
    guesses: Mutex<Guesses>,
}

/// Kept with the records, so that a tablet stays signed in across a restart.
fn kept_key(folder: &Path) -> Option<Key> {
    let path = folder.join("console.key");
    fs::read(&path).ok().and_then(|bytes| bytes.try_into().ok()).or_else(|| {
        // A temporary file is readable by its owner alone.
        let (key, mut draft) = (rand::random::<Key>(), tempfile::NamedTempFile::new_in(folder).ok()?);
        draft.write_all(&key).ok()?;
        draft.persist(path).ok().and(Some(key))
    })
}

/// What a browser shows instead of the password. A new password makes it worthless.
async fn token(app: &App, password: &Password) -> String {
    let find_key = async || {
        let folder = app.config().records.dir.clone();
        let kept = timeout(KEY_PATIENCE, spawn_blocking(move || kept_key(&folder?))).await;
        kept.ok().and_then(Result::ok).flatten().unwrap_or_else(rand::random)
    };
    let key = app.keeper.key.get_or_init(find_key).await;
    let digest = Sha256::new().chain_update(key).chain_update(Sha256::digest(password.reveal())).finalize();
    BASE64_URL_SAFE_NO_PAD.encode(digest)
}

/// By their hashes, so that the time it takes tells nothing of the secret, not even its length.
fn is_same(guess: &[u8], secret: &str) -> bool {
    Sha256::digest(guess).as_slice().ct_eq(Sha256::digest(secret).as_slice()).into()
}

impl Keeper {
    fn try_password(&self, peer: Peer, guess: &[u8], password: &Password) -> Result<(), Refusal> {
        let is_right = || is_same(guess, password.reveal());
        match lock(&self.guesses).attempt(peer.ip, Instant::now(), is_right) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Refusal::new(StatusCode::UNAUTHORIZED, "That is not the password.")),
            Err(wait) => Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("Too many wrong passwords. Try again in {} s.", wait.as_secs() + 1),
            )),
        }
    }
}

/// By address: when all of its wrong guesses will have been forgiven.
#[derive(Default)]
struct Guesses(HashMap<Option<IpAddr>, Instant>);

impl Guesses {
    /// The verdict of `is_right`, or else how long this address must wait for one.
    fn attempt(&mut self, ip: IpAddr, now: Instant, is_right: impl FnOnce() -> bool) -> Result<bool, Duration> {
        self.0.retain(|_, forgiven_at| *forgiven_at > now);
        let who = Some(ip).filter(|&ip| self.0.len() < MOST_GUESSERS || self.0.contains_key(&Some(ip)));
        let owed = self.0.get(&who).map_or(Duration::ZERO, |&forgiven_at| forgiven_at - now);
        let wait = owed.saturating_sub(GUESS_COST * (FREE_GUESSES - 1));
        if !wait.is_zero() {
            return Err(wait);
        }
        let is_right = is_right();
        if !is_right {
            self.0.insert(who, now + owed + GUESS_COST);
        }
        Ok(is_right)
    }
}

/// Browsers share cookies between a machine's ports, and each port may be another line.
fn cookie_name(peer: Peer) -> String {
    format!("culler{}", peer.port)
}

fn set_cookie(peer: Peer, token: &str, days: u32) -> Response {
    let cookie = format!("{}={token}; Max-Age={}; Path=/; HttpOnly; SameSite=Lax", cookie_name(peer), days * 86_400);
    ([(header::SET_COOKIE, cookie)], Json(())).into_response()
}

/// The password of HTTP's basic scheme. The user's name is ignored.
fn basic_password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, encoded) = text_of(headers, header::AUTHORIZATION)?.split_once(' ')?;
    let pair = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(pair.splitn(2, |&byte| byte == b':').nth(1)?.to_vec())
}

async fn admit(app: &App, peer: Peer, headers: &HeaderMap) -> Result<(), Refusal> {
    let (config, name) = (app.config(), cookie_name(peer));
    let Some(password) = &config.console.password else { return Ok(()) };
    let cookies = text_of(headers, header::COOKIE).unwrap_or_default();
    let shown = cookies.split("; ").find_map(|cookie| cookie.strip_prefix(&name)?.strip_prefix('='));
    if let Some(shown) = shown
        && is_same(shown.as_bytes(), &token(app, password).await)
    {
        return Ok(());
    }
    let guess =
        basic_password(headers).ok_or(Refusal::new(StatusCode::UNAUTHORIZED, "Give the console's password."))?;
    app.keeper.try_password(peer, &guess, password)
}

pub(super) async fn require(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let Err(refusal) = admit(&app, peer, request.headers()).await else { return next.run(request).await };
    if request.uri().path() == "/" {
        return (refusal.status, assets::SIGN_IN).into_response();
    }
    let mut response = refusal.into_response();
    // For tools. On the page's own requests it would bring up the browser's dialogue.
    if !request.uri().path().starts_with("/api/") {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"culler\""));
    }
    response
}

pub(super) async fn sign_in(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    Json(form): Json<Form>,
) -> Result<Response, Refusal> {
    let config = app.config();
    let Some(password) = &config.console.password else { return Ok(Json(()).into_response()) };
    app.keeper.try_password(peer, form.password.as_bytes(), password)?;
    Ok(set_cookie(peer, &token(&app, password).await, COOKIE_DAYS))
}

#[derive(Deserialize)]
pub(super) struct Form {
    password: String,
}

pub(super) async fn sign_out(Extension(peer): Extension<Peer>) -> Response {
    set_cookie(peer, "", 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(number: u32) -> IpAddr {
        std::net::Ipv4Addr::from(number).into()
    }

    #[test]
    fn a_guesser_waits_even_with_the_right_password_and_others_do_not() {
        let (mut guesses, now) = (Guesses::default(), Instant::now());
        (0..5).for_each(|_| assert_eq!(guesses.attempt(ip(1), now, || false), Ok(false)));
        assert_eq!(guesses.attempt(ip(1), now, || true), Err(GUESS_COST));
        assert_eq!(guesses.attempt(ip(2), now, || true), Ok(true));
        assert_eq!(guesses.attempt(ip(1), now + GUESS_COST, || true), Ok(true));
        assert_eq!(guesses.attempt(ip(1), now + GUESS_COST, || false), Ok(false));
        assert_eq!(guesses.attempt(ip(1), now + GUESS_COST, || false), Err(GUESS_COST));
    }

    #[test]
    fn many_addresses_buy_few_more_guesses_and_no_memory() {
        let (mut guesses, now) = (Guesses::default(), Instant::now());
        let tried = (0..10_000).filter(|&number| guesses.attempt(ip(number), now, || false).is_ok()).count();
        assert_eq!((tried, guesses.0.len()), (MOST_GUESSERS + 5, MOST_GUESSERS + 1));
    }
}
