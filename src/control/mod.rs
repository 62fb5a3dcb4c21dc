//! The Unix socket through which commands reach a running daemon: one line of JSON each way.

mod client;
mod server;

pub use client::Client;
pub use server::Socket;

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "culler.sock";

#[derive(Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
enum Request {
    Status,
    Flush,
    StartLot { name: String },
    EndLot,
    Fire { output: u8, length_us: u64 },
    Washdown { on: bool },
    Reload,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Ok(serde_json::Value),
    Error(String),
}

fn new_socket() -> io::Result<UnixStream> {
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?.into())
}

/// An address holds 108 bytes. A longer path is reached through a descriptor of its folder.
fn with_address(folder: &Path, act: impl FnOnce(&SocketAddrUnix) -> rustix::io::Result<()>) -> io::Result<()> {
    if let Ok(address) = SocketAddrUnix::new(folder.join(FILE_NAME)) {
        return Ok(act(&address)?);
    }
    let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    Ok(act(&SocketAddrUnix::new(format!("/proc/self/fd/{}/{FILE_NAME}", folder.as_raw_fd()))?)?)
}
