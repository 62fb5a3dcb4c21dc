//! Takes the daemon from one version of its file to the next, and keeps what it needs when the file is broken.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use anyhow::{Result, ensure};

use super::shelf::{Shelf, Version};
use crate::actuator::objections;
use crate::config::{Config, Source};
use crate::daemon::{Daemon, Event, Handle, on_last_good};
use crate::records::Folder;
use crate::sync::lock;
use crate::washdown;

pub(crate) struct Keeper {
    source: Source,
    shelf: Shelf,
    /// To a thread that writes them, so that a stalled disk holds up no reload.
    good_texts: Sender<Vec<u8>>,
    /// What the daemon may be sorting by: one version, once it has started. The lock makes reloads take turns.
    in_use: Mutex<Vec<Version>>,
}

impl Keeper {
    /// Builds the daemon on the file. If that is unusable and `is_unattended`, the last good version stands in.
    pub(super) fn start(source: &Source, is_unattended: bool) -> Result<(Arc<Self>, Daemon, Config)> {
        let shelf = Shelf::of(source);
        let last_good = shelf.last_good().filter(|_| is_unattended);
        let (versions, refusal) = match (read(source, last_good.as_ref()), last_good) {
            (Ok(file), Some(mut older)) if older.text != file.text => {
                hold_back(&mut older.config, &file.config);
                (vec![file, older], None)
            }
            (Ok(file), _) => (vec![file], None),
            (Err(refusal), Some(older)) => (vec![older], Some(refusal)),
            (Err(refusal), None) => return Err(refusal),
        };
        let config = versions[0].config.clone();
        let mut daemon = Daemon::new(config.clone());
        daemon.handle().report("config", refusal.and_then(on_last_good));
        versions[1..].iter().for_each(|older| daemon.fall_back_on(older.config.clone()));
        daemon.handle().set_washdown(is_washdown(&config, &shelf));
        let is_second = config.records.dir.as_deref().is_some_and(Folder::is_claimed);
        let shelf = if is_second { shelf.without_folder() } else { shelf };
        shelf.note_boards(&versions);
        shelf.note_records(&config);

        let ((good_texts, to_keep), its_shelf) = (channel::<Vec<u8>>(), shelf.clone());
        thread::spawn(move || to_keep.iter().for_each(|text| its_shelf.keep_as_last_good(&text)));
        let keeper = Arc::new(Self { source: source.clone(), shelf, good_texts, in_use: Mutex::new(versions) });
        let mut waiting = Some((keeper.clone(), daemon.handle()));
        daemon.listen(move |event| {
            if let Event::Settings(_) = event
                && let Some((keeper, daemon)) = waiting.take()
            {
                thread::spawn(move || keeper.settle(&mut keeper.in_use(), &daemon));
            }
        });
        Ok((keeper, daemon, config))
    }

    /// Returns the changed keys that need a restart.
    pub(crate) fn reload(&self, daemon: &Handle) -> Result<Vec<&'static str>> {
        let mut in_use = self.in_use();
        let mut new = read(&self.source, in_use.last())?;
        let held_back = hold_back(&mut new.config, &in_use[0].config);
        let config = new.config.clone();
        in_use.insert(0, new);
        self.shelf.note_boards(&in_use);
        let outcome = daemon.reload(config);
        match outcome {
            Ok(()) => daemon.report("config", None),
            Err(_) => drop(in_use.remove(0)),
        }
        self.settle(&mut in_use, daemon);
        outcome.map(|()| held_back)
    }

    fn in_use(&self) -> MutexGuard<'_, Vec<Version>> {
        lock(&self.in_use)
    }

    /// Keeps the version that the daemon has taken, and forgets the others.
    fn settle(&self, in_use: &mut Vec<Version>, daemon: &Handle) {
        let taken = daemon.settings().and_then(|now| in_use.iter().position(|it| it.config == *now.config));
        if let Some(taken) = taken {
            *in_use = vec![in_use.swap_remove(taken)];
            if objections(&in_use[0].config).is_empty() {
                drop(self.good_texts.send(in_use[0].text.clone()));
            }
        }
        self.shelf.note_boards(in_use);
    }
}

/// Moving `records.dir` must not end a wash-down, so its marker moves too.
fn is_washdown(config: &Config, shelf: &Shelf) -> bool {
    let mut former = config.clone();
    former.records.dir = shelf.records();
    let is_left_behind = former.records.dir != config.records.dir && washdown::is_on(&former);
    if is_left_behind {
        drop(washdown::set(config, true).and_then(|()| washdown::set(&former, false)));
    }
    is_left_behind || washdown::is_on(config)
}

/// A power cut can leave a file that was just saved empty, and that would pass for a dry run on the defaults.
fn read(source: &Source, before: Option<&Version>) -> Result<Version> {
    let text = source.read()?;
    let is_blank = |text: &[u8]| text.trim_ascii().is_empty();
    if let Some((file, before)) = source.file.as_ref().zip(before) {
        ensure!(!is_blank(&text) || is_blank(&before.text), "{} is empty", file.display());
    }
    let config = source.load_text(&text)?;
    // With nothing to go back to, it runs as it can, and reports them as a fault.
    let objections = before.map(|_| objections(&config)).unwrap_or_default();
    ensure!(objections.is_empty(), "{}", objections.join("; "));
    Ok(Version { config, text })
}

/// Puts back the keys that only a restart can change, and names those that differed.
fn hold_back(config: &mut Config, running: &Config) -> Vec<&'static str> {
    let wanted = std::mem::replace(&mut config.records.dir, running.records.dir.clone());
    Vec::from_iter((wanted != running.records.dir).then_some("records.dir"))
}
