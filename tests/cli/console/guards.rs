//! Who gets in, and what no client can do to the others.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::json;

use super::rig::{Line, eventually};
use crate::support::{culler, finish};

const PASSWORD: &str = "pläne: B #42";
const JSON: &str = "Content-Type: application/json\r\n";

fn basic(password: &str) -> String {
    format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(format!("anyone:{password}")))
}

#[test]
fn an_address_that_others_can_reach_is_refused_without_a_password() {
    for (setting, remedy) in [
        ("console.listen=0.0.0.0:8420", "set console.password"),
        ("console.listen=[::]:8420", "set console.password"),
        ("console.names=line.test", "set console.password"),
        ("console.names=http://line.test", "no http://"),
        ("console.listen=8420", "an address and a port"),
        ("console.password=tomato", "at least 8"),
    ] {
        let refusal = finish(&mut culler(["check", "--set", setting])).exits(2).says(remedy);
        assert!(!refusal.stderr.contains("tomato"), "{refusal:?}");
    }
}

#[test]
fn other_sites_and_oversized_requests_change_nothing() {
    let line = Line::new("").start();
    let (before, own, edit) = (line.read("north.toml"), line.address(), r#"{"threshold":1}"#);
    let marked = format!("{JSON}X-Culler: 1\r\n");
    for headers in [
        JSON.into(),
        "Content-Type: text/plain\r\n".into(),
        format!("{marked}Origin: http://other.test\r\n"),
        format!("{marked}Origin: null\r\n"),
        format!("{marked}Origin: http://127.0.0.1:1\r\n"),
        format!("{marked}Sec-Fetch-Site: same-site\r\n"),
        format!("{marked}Host: other.test\r\nOrigin: http://other.test\r\n"),
    ] {
        line.send("POST /api/threshold", &headers, edit).is(403);
    }
    line.send("GET /api/status", "Host: other.test\r\n", "").is(403).says("console.names");
    line.send("GET /api/picture", "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Mode: no-cors\r\n", "").is(403);
    line.send("OPTIONS /api/threshold", "Origin: http://other.test\r\n", "").is(403);
    line.get("/api/threshold?threshold=1").is(405);
    line.send("POST /api/threshold", &marked, &format!("{edit}{}", " ".repeat(17_000))).is(413);
    line.send("GET /", &format!("X-Long: {}\r\n", "a".repeat(40_000)), "").is(431);
    line.send("POST /api/threshold", &marked, "{").is(400);
    line.get("/page/..%2F..%2Fnorth.toml").is(404);
    assert_eq!(line.read("north.toml"), before);

    let page = line.send("GET /", "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Mode: navigate\r\n", "").is(200);
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{policy}");
    assert!(!policy.contains("unsafe") && page.header("access-control-allow-origin").is_none());
    line.send("POST /api/threshold", &format!("{marked}Origin: http://{own}\r\n"), edit).is(200);
}

#[test]
fn stalled_clients_keep_nobody_out_and_are_dropped() {
    let line = Line::new("").start();
    let stall = |bytes: &str| {
        let mut stream = line.connect();
        stream.write_all(bytes.as_bytes()).unwrap();
        stream
    };
    let mut stalled: Vec<_> = (0..200).map(|number| stall(["", "GET / HTTP/1.1\r\nHo"][number % 2])).collect();
    stalled.push(stall("POST /api/undo HTTP/1.1\r\nHost: localhost\r\nX-Culler: 1\r\nContent-Length: 9\r\n\r\n{"));
    line.get("/").is(200);

    let is_open = |stream: &&std::net::TcpStream| {
        stream.set_nonblocking(true).unwrap();
        let is_waiting = stream.peek(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock);
        stream.set_nonblocking(false).unwrap();
        is_waiting
    };
    assert!(stalled.iter().filter(is_open).count() <= 128);
    eventually("the stalled clients to be dropped", || (stalled.iter().filter(is_open).count() == 0).then_some(()));
    let mut answer = String::new();
    stalled.pop().unwrap().read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
}

#[test]
fn the_password_guards_everything_and_is_never_told() {
    let line = Line::new(&format!("password = {PASSWORD:?}"));
    fs::set_permissions(line.path("north.toml"), PermissionsExt::from_mode(0o600)).unwrap();
    let mut line = line.start();
    let paths = ["/", "/metrics", "/api/status", "/api/scores", "/api/recipes", "/api/lots", "/lots/1/report.html"];
    for path in paths.into_iter().chain(["/health", "/api/picture", "/api/fruit/1/picture"]) {
        line.get(path).is(401);
    }
    line.get("/").says("type=\"password\"");
    line.post("/api/threshold", json!({"threshold": 1})).is(401);
    line.post("/api/sign-in", json!({"password": "not the password"})).is(401);

    let cookie =
        line.post("/api/sign-in", json!({"password": PASSWORD})).is(200).header("set-cookie").unwrap().to_owned();
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite"), "{cookie}");
    let token = cookie.split([';', '=']).nth(1).unwrap();
    // Tests give each start a new port, which names the cookie.
    let cookie = |line: &Line, token: &str| format!("Cookie: a=b; culler{}={token}\r\n", line.address().port());
    line.credentials = cookie(&line, &token[1..]);
    line.get("/api/lots").is(401);
    line = line.start();
    line.credentials = cookie(&line, token);
    line.post("/api/lots", json!({"name": "A"})).is(200);
    line.post("/api/threshold", json!({"threshold": 0.5})).is(200);
    let mut told: Vec<_> = paths.map(|path| line.get(path).text()).into();
    line.edit("#42\"", "#42");
    told.push(line.get("/api/recipes").is(409).text());
    line.signal(Signal::HUP);
    line.logs("reload refused");
    told.extend([line.get("/api/status").text(), line.read("log")]);
    assert!(told.iter().all(|text| !text.contains("pläne")), "{told:?}");
    for file in walkdir::WalkDir::new(line.folder.path()).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        let holds_it = fs::read(file.path()).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("pläne"));
        let is_private_copy = || fs::metadata(file.path()).unwrap().permissions().mode() & 0o007 == 0;
        assert!(!holds_it || is_private_copy() && !file.path().to_string_lossy().contains("sqlite"), "{file:?}");
    }

    line.edit("#42", "#43\"");
    line.signal(Signal::HUP);
    eventually("the old cookie to be refused", || (line.get("/api/lots").status == 401).then_some(()));
    line.credentials = basic("pläne: B #43");
    line.get("/api/lots").is(200);
    line.credentials = basic("a guess");
    let tried = (0..50).take_while(|_| line.get("/api/lots").status == 401).count();
    assert!((5..10).contains(&tried), "{tried}");
}

#[test]
fn a_taken_port_never_stops_the_daemon_and_a_reload_moves_the_console() {
    let (taken, line) = (TcpListener::bind("127.0.0.1:0").unwrap(), Line::new(""));
    let wanted = taken.local_addr().unwrap();
    line.edit("127.0.0.1:0", &wanted.to_string());
    let line = line.start();
    line.logs(&format!("cannot listen on {wanted}"));
    drop(taken);
    line.logs(&format!("console: http://{wanted}/"));
    line.get("/").is(200);

    let mut kept_open = line.connect();
    line.edit(&wanted.to_string(), "OFF");
    line.signal(Signal::HUP);
    line.logs("console: switched off");
    assert_eq!(kept_open.read(&mut [0]).unwrap_or(0), 0);
    line.edit("OFF", "localhost:0");
    line.signal(Signal::HUP);
    eventually("a new address", || (line.read("log").matches("console: http://").count() == 2).then_some(()));
    line.get("/").is(200);
}
