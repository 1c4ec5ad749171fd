//! Carrying letters between workers.
//!
//! Each process has one of timely's workers, which only relays. So it keeps signalling however
//! long the work takes, and silence means that its process is frozen or cut off.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use timely_communication::allocator::ProcessBuilder;
use timely_communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely_communication::{Allocator, AllocatorBuilder, Bytesable, Hooks, WorkerGuards};

use super::connect;
use super::settings::{Cluster, failure};
use super::shield::Shield;
use crate::error::Result;

/// How often a process shows that it is alive.
const BEAT: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Label {
    Beat,
    /// Bytes for one worker, with the kind of step that they belong to.
    Step {
        from: usize,
        to: usize,
        kind: u8,
    },
    /// For all workers: the run is over, for this cause.
    Failure(String),
}

#[derive(Clone)]
pub(super) struct Letter(pub Label, pub Vec<u8>);

impl Letter {
    fn label(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.0).unwrap_or_default()
    }
}

impl Bytesable for Letter {
    fn from_bytes(bytes: timely_bytes::arc::Bytes) -> Self {
        match postcard::take_from_bytes(&bytes) {
            Ok((label, body)) => Self(label, body.to_vec()),
            Err(_) => {
                Self(Label::Failure("a message was damaged on its way".to_owned()), Vec::new())
            }
        }
    }

    fn length_in_bytes(&self) -> usize {
        self.label().len() + self.1.len()
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        // timely has made room for exactly this.
        let _ = writer.write_all(&self.label()).and_then(|()| writer.write_all(&self.1));
    }
}

/// The letter boxes of this process's workers.
#[derive(Clone)]
struct Boxes(Vec<Sender<Letter>>);

impl Boxes {
    fn deliver(&self, letter: Letter) {
        match letter.0 {
            Label::Beat => {}
            Label::Step { to, .. } => drop(self.0[to % self.0.len()].send(letter)),
            Label::Failure(_) => self.0.iter().for_each(|own| drop(own.send(letter.clone()))),
        }
    }
}

/// Where this process's workers post their letters. Dropping it waits for the other processes.
pub(super) struct Post {
    process: usize,
    boxes: Boxes,
    abroad: Option<(Sender<Letter>, Thread)>,
    /// The lock is never taken. It lets threads share the rest.
    relay: Option<Mutex<WorkerGuards<()>>>,
}

fn relay(mut allocator: Allocator, outgoing: &Receiver<Letter>, boxes: &Boxes) {
    let (own, mut next_beat) = (allocator.index(), Instant::now());
    let (mut processes, mut incoming) = allocator.allocate::<Letter>(0);
    loop {
        let letter = match outgoing.try_recv() {
            Err(TryRecvError::Disconnected) => return,
            Err(TryRecvError::Empty) if Instant::now() >= next_beat => {
                next_beat = Instant::now() + BEAT;
                Some(Letter(Label::Beat, Vec::new()))
            }
            letter => letter.ok(),
        };
        let is_idle = letter.is_none();
        match letter {
            Some(letter @ Letter(Label::Step { to, .. }, _)) => {
                processes[to / boxes.0.len()].send(letter)
            }
            Some(letter) => (0..processes.len())
                .filter(|&k| k != own)
                .for_each(|k| processes[k].send(letter.clone())),
            None => {}
        }
        allocator.release();
        allocator.receive();
        allocator.events().borrow_mut().clear();
        while let Some(letter) = incoming.recv() {
            boxes.deliver(letter);
        }
        if is_idle {
            thread::park_timeout(BEAT);
        }
    }
}

impl Post {
    /// Connects to the other processes. Each of this one's workers gets a letter box.
    pub fn open(cluster: &Cluster) -> Result<(Self, Vec<Receiver<Letter>>)> {
        let (boxes, receivers) = (0..cluster.workers).map(|_| mpsc::channel()).unzip();
        let mut post =
            Self { process: cluster.process, boxes: Boxes(boxes), abroad: None, relay: None };
        if cluster.hosts.len() == 1 {
            return Ok((post, receivers));
        }
        let boxes = post.boxes.clone();
        let on_loss =
            Arc::new(move |cause| boxes.deliver(Letter(Label::Failure(cause), Vec::new())));
        let shield = |(k, socket): (usize, Option<_>)| {
            socket
                .map(|socket| Shield::new(socket, k, cluster.timeout, on_loss.clone()))
                .transpose()
        };
        let sockets = connect::to_all(cluster)?.into_iter().enumerate().map(shield);
        let (sockets, hooks) =
            (sockets.collect::<Result<_, _>>().map_err(failure)?, Hooks::default());
        let inner = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
        let (builders, threads) =
            initialize_networking_from_sockets(inner, sockets, cluster.process, 1, hooks)
                .map_err(failure)?;

        let ((abroad, outgoing), (started, handle)) = (mpsc::channel(), mpsc::channel());
        let (outgoing, boxes) = (Mutex::new(outgoing), post.boxes.clone());
        let builders = builders.into_iter().map(AllocatorBuilder::Tcp).collect();
        let guards =
            timely_communication::initialize_from(builders, Box::new(threads), move |allocator| {
                let _ = started.send(thread::current());
                if let Ok(outgoing) = outgoing.lock() {
                    relay(allocator, &outgoing, &boxes);
                }
            });
        post.relay = Some(guards.map_err(failure)?.into());
        post.abroad = Some((abroad, handle.recv().map_err(failure)?));
        Ok((post, receivers))
    }

    pub fn send(&self, letter: Letter) {
        let (is_here, is_abroad) = match letter.0 {
            Label::Step { to, .. } if to / self.boxes.0.len() == self.process => (true, false),
            Label::Step { .. } => (false, true),
            _ => (true, true),
        };
        match self.abroad.as_ref().filter(|_| is_abroad) {
            Some((abroad, relay)) => {
                is_here.then(|| self.boxes.deliver(letter.clone()));
                let _ = abroad.send(letter);
                relay.unpark();
            }
            None => self.boxes.deliver(letter),
        }
    }
}

impl Drop for Post {
    fn drop(&mut self) {
        if let Some((abroad, relay)) = self.abroad.take() {
            drop(abroad);
            relay.unpark();
        }
    }
}
