//! Frames from a command's standard output: ffmpeg for recordings, GStreamer for CSI cameras.

use std::collections::VecDeque;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, getpid, getpriority_process, kill_process_group,
    setpriority_pgrp, waitid,
};

use super::{Camera, Capture, Layout, Reading, mjpeg, poll_until};
use crate::config::{CameraConfig, CameraFormat};
use crate::frame::jpeg::first_frame;

/// How long a command gets after SIGTERM, and again after SIGKILL.
const TIME_TO_END: Duration = Duration::from_millis(500);
/// The most that Linux grants without privilege. A frame then crosses in a few reads, not dozens.
const PIPE_BYTES: usize = 1 << 20;
/// How much of a command's standard error is kept, to quote if it fails.
const LAST_WORDS_BYTES: usize = 600;

pub(super) struct Pipe {
    // Closed before the command is ended, which frees a command that is stuck in a write.
    frames: ChildStdout,
    messages: Option<ChildStderr>,
    command: Group,
    program: String,
    last_words: VecDeque<u8>,
    layout: Layout,
    compressed: bool,
    latency: Duration,
    incoming: Vec<u8>,
    filled: usize,
    has_sent_a_frame: bool,
    /// When the first byte in `incoming` came, and the last.
    first_arrival: Instant,
    last_arrival: Instant,
}

impl Pipe {
    pub(super) fn open(config: &CameraConfig) -> Result<Self> {
        let (program, arguments) = config.command.split_first().context("set camera.command to a program")?;
        let mut child = Command::new(program)
            .args(arguments)
            .current_dir(Path::new(".").join(&config.working_dir))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {program}: install it, or correct camera.command"))?;
        // It would inherit the camera thread's urgency, and a busy decoder would then starve inference.
        let _ = getpriority_process(Some(getpid()))
            .and_then(|usual| setpriority_pgrp(Some(Pid::from_child(&child)), usual));
        let frames = child.stdout.take().expect("piped above");
        // A smaller pipe is only slower.
        let _ = rustix::pipe::fcntl_setpipe_size(&frames, PIPE_BYTES);
        let (layout, compressed) = (Layout::of(config), config.format == CameraFormat::Mjpeg);
        Ok(Self {
            frames,
            messages: child.stderr.take(),
            command: Group(child),
            program: program.clone(),
            last_words: VecDeque::with_capacity(2 * LAST_WORDS_BYTES),
            layout,
            compressed,
            latency: super::latency(config),
            // With its headers, a small JPEG can be longer than its pixels.
            incoming: vec![0; layout.bytes() + if compressed { PIPE_BYTES } else { 0 }],
            filled: 0,
            has_sent_a_frame: false,
            first_arrival: Instant::now(),
            last_arrival: Instant::now(),
        })
    }

    /// Hands on the frame in `incoming`, if all of it has come.
    fn take_frame(&mut self, into: &mut Capture) -> Result<Option<Reading>> {
        let full = self.filled == self.incoming.len();
        let (reading, used) = if self.compressed {
            let Some(frame) = first_frame(&self.incoming[..self.filled]) else {
                ensure!(!full, "{} does not write MJPEG: set camera.format to what it writes", self.program);
                return Ok(None);
            };
            let jpeg = &self.incoming[frame.clone()];
            (mjpeg::decode(jpeg, self.layout.size, into.reshape(self.layout))?, frame.end)
        } else if full {
            std::mem::swap(into.reshape(self.layout), &mut self.incoming);
            (Reading::Frame, self.filled)
        } else {
            return Ok(None);
        };
        // The first byte, so that the time a frame takes to cross the pipe is not counted.
        into.exposed_at = self.first_arrival - self.latency;
        self.incoming.copy_within(used..self.filled, 0);
        self.filled -= used;
        self.has_sent_a_frame = true;
        self.first_arrival = self.last_arrival;
        Ok(Some(reading))
    }

    /// Bytes between two JPEGs, such as a closing newline, begin no frame.
    fn in_mid_frame(&self) -> bool {
        if self.compressed { self.incoming[..self.filled].contains(&0xFF) } else { self.filled > 0 }
    }

    /// Reads what the command has said, if anything, and tells whether there may be more.
    fn hear_messages(&mut self) -> Result<bool> {
        let Some(messages) = &mut self.messages else { return Ok(false) };
        if !poll_until(&mut [PollFd::new(messages, PollFlags::IN)], Instant::now())? {
            return Ok(false);
        }
        let mut words = [0; LAST_WORDS_BYTES];
        match messages.read(&mut words)? {
            0 => self.messages = None,
            length => self.last_words.extend(&words[..length]),
        }
        self.last_words.drain(..self.last_words.len().saturating_sub(LAST_WORDS_BYTES));
        Ok(true)
    }

    /// What it means that the frames have stopped for good.
    fn finish(&mut self, deadline: Instant) -> Result<Reading> {
        let status = self.command.wait_until(deadline);
        let patience = Instant::now() + TIME_TO_END;
        while self.hear_messages()? && Instant::now() < patience {}
        let Some(status) = status else { return Ok(Reading::Timeout) };
        let failure = match (status.exit_status(), status.terminating_signal()) {
            (Some(0), _) if !self.has_sent_a_frame => {
                "ended without writing one whole frame to its standard output".into()
            }
            (Some(0), _) if !self.in_mid_frame() => return Ok(Reading::Ended),
            (Some(0), _) => {
                self.filled = 0;
                log::warn!("{} ended in mid-frame: check camera.format, width and height against it", self.program);
                return Ok(Reading::Dropped);
            }
            (Some(code), _) => format!("exited with status {code}"),
            (None, signal) => format!("was ended by signal {}", signal.unwrap_or_default()),
        };
        let said = String::from_utf8_lossy(self.last_words.make_contiguous());
        let said: Vec<_> = said.split_whitespace().collect();
        bail!(
            "{} {failure}: check camera.command. Its last words: \"{}\"",
            self.program,
            crate::secret::hide_urls(&said.join(" "))
        )
    }
}

impl Camera for Pipe {
    fn read(&mut self, into: &mut Capture, timeout: Duration) -> Result<Reading> {
        let deadline = Instant::now() + timeout;
        let mut in_time = true;
        loop {
            if let Some(reading) = self.take_frame(into)? {
                return Ok(reading);
            }
            if !in_time {
                return Ok(Reading::Timeout);
            }
            let frames = PollFd::new(&self.frames, PollFlags::IN);
            let messages = self.messages.as_ref().map_or(frames.clone(), |file| PollFd::new(file, PollFlags::IN));
            let mut files = [frames, messages];
            poll_until(&mut files, deadline)?;
            let now = Instant::now();
            in_time = now < deadline;
            let [has_frames, has_messages] = files.map(|file| !file.revents().is_empty());
            if has_messages {
                self.hear_messages()?;
            }
            if has_frames {
                let length = self.frames.read(&mut self.incoming[self.filled..])?;
                if length == 0 {
                    return self.finish(deadline);
                }
                if !self.in_mid_frame() {
                    self.first_arrival = now;
                }
                self.last_arrival = now;
                self.filled += length;
            }
        }
    }
}

/// A command that leads a process group, so that its own children end with it.
struct Group(Child);

impl Group {
    /// Leaves the command unreaped, so that its number cannot pass to another group before `drop` signals it.
    fn wait_until(&self, deadline: Instant) -> Option<WaitIdStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        loop {
            let status = waitid(WaitId::Pid(Pid::from_child(&self.0)), options).ok().flatten();
            if status.is_some() || Instant::now() >= deadline {
                return status;
            }
            sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = kill_process_group(Pid::from_child(&self.0), signal);
            self.wait_until(Instant::now() + TIME_TO_END);
        }
        let _ = self.0.try_wait();
    }
}
