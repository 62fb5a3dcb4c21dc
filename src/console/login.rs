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

pub(super) struct Keeper {
    key: [u8; 32],
    guesses: Mutex<Guesses>,
}

impl Keeper {
    /// The key is kept in `folder`, so that a tablet stays signed in across a restart. Where it cannot be, the
    /// password is asked again.
    pub(super) fn new(folder: Option<&Path>) -> Self {
        let path = folder.map(|folder| folder.join("console.key"));
        let kept = path.as_ref().and_then(|path| fs::read(path).ok()?.try_into().ok());
        let key = kept.unwrap_or_else(|| {
            let key: [u8; 32] = rand::random();
            folder.zip(path).and_then(|(folder, path)| {
                // A temporary file is readable by its owner alone.
                let mut draft = tempfile::NamedTempFile::new_in(folder).ok()?;
                draft.write_all(&key).ok()?;
                draft.persist(path).ok()
            });
            key
        });
        Self { key, guesses: Mutex::default() }
    }

    /// What a browser shows instead of the password. A new password makes it worthless.
    fn token(&self, password: &[u8]) -> String {
        let digest = Sha256::new().chain_update(self.key).chain_update(Sha256::digest(password)).finalize();
        BASE64_URL_SAFE_NO_PAD.encode(digest)
    }

    /// Tokens have one length, so the time that this takes tells nothing of the password.
    fn fits(&self, token: &str, password: &Password) -> bool {
        token.as_bytes().ct_eq(self.token(password.reveal().as_bytes()).as_bytes()).into()
    }

    fn try_password(&self, peer: Peer, guess: &[u8], password: &Password) -> Result<(), Refusal> {
        let is_right = || self.fits(&self.token(guess), password);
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

fn admit(app: &App, peer: Peer, headers: &HeaderMap) -> Result<(), Refusal> {
    let Some(password) = &app.config().console.password else { return Ok(()) };
    let name = cookie_name(peer);
    let mut cookies =
        text_of(headers, header::COOKIE).unwrap_or_default().split("; ").filter_map(|it| it.split_once('='));
    if cookies.any(|(its_name, token)| its_name == name && app.keeper.fits(token, password)) {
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
    let Err(refusal) = admit(&app, peer, request.headers()) else { return next.run(request).await };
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
    if let Some(password) = &app.config().console.password {
        app.keeper.try_password(peer, form.password.as_bytes(), password)?;
    }
    Ok(set_cookie(peer, &app.keeper.token(form.password.as_bytes()), COOKIE_DAYS))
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
