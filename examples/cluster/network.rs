//! Workers on timely dataflow, and the one collective step that they use.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::{Exchange, Input, Inspect, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

use crate::support::{self, Result};

/// The receiver, the round, the sender and the bytes.
type Message = (u64, u64, usize, Vec<u8>);

/// Ends the whole process. Its sockets close, which ends the others too.
fn abort(cause: &dyn std::fmt::Display) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _only_one_message = FIRST.lock();
    support::fail(cause);
    std::process::exit(1)
}

pub struct Network<'a> {
    worker: &'a mut Worker,
    input: InputHandle<u64, CapacityContainerBuilder<Vec<Message>>>,
    probe: ProbeHandle<u64>,
    inbox: Rc<RefCell<Vec<Message>>>,
    /// The bytes sent to other workers.
    pub sent: usize,
}

impl<'a> Network<'a> {
    fn new(worker: &'a mut Worker) -> Self {
        let (mut input, probe, inbox) =
            (InputHandle::new(), ProbeHandle::new(), Rc::new(RefCell::new(Vec::new())));
        let arrived = Rc::clone(&inbox);
        worker.dataflow(|scope| {
            scope
                .input_from(&mut input)
                .container::<Vec<Message>>()
                .exchange(|message| message.0)
                .inspect(move |message| arrived.borrow_mut().push(message.clone()))
                .probe_with(&probe);
        });
        Self { worker, input, probe, inbox, sent: 0 }
    }

    pub fn index(&self) -> usize {
        self.worker.index()
    }

    pub fn workers(&self) -> usize {
        self.worker.peers()
    }

    /// Every worker sends its messages, each to one receiver, and gets those for it in the order
    /// of their senders. A worker that has failed sends its error to all, so that each can name it.
    pub fn exchange<T: Serialize + DeserializeOwned>(
        &mut self,
        outgoing: Result<Vec<(usize, T)>>,
    ) -> Result<Vec<T>> {
        let outgoing: Vec<(usize, std::result::Result<T, String>)> = match outgoing {
            Ok(messages) => {
                messages.into_iter().map(|(receiver, message)| (receiver, Ok(message))).collect()
            }
            Err(error) => {
                (0..self.workers()).map(|receiver| (receiver, Err(error.to_string()))).collect()
            }
        };
        let round = *self.input.time();
        for (receiver, message) in outgoing {
            let bytes = postcard::to_stdvec(&message)?;
            self.sent += if receiver == self.index() { 0 } else { bytes.len() };
            self.input.send((receiver as u64, round, self.index(), bytes));
        }
        self.input.advance_to(round + 1);
        while self.probe.less_than(self.input.time()) {
            self.worker.step_or_park(Some(Duration::from_millis(50)));
        }
        // A faster worker may be a round ahead.
        let mut arrived: Vec<Message> =
            self.inbox.borrow_mut().extract_if(.., |message| message.1 == round).collect();
        arrived.sort_by_key(|message| message.2);
        arrived
            .iter()
            .map(|message| Ok(postcard::from_bytes::<std::result::Result<T, String>>(&message.3)??))
            .collect()
    }

    /// Every worker's value, at every worker.
    pub fn share<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        value: Result<T>,
    ) -> Result<Vec<T>> {
        self.exchange(
            value.map(|value| {
                (0..self.workers()).map(|receiver| (receiver, value.clone())).collect()
            }),
        )
    }

    /// Merges the workers' values up a binary tree, so that none receives more than log2 of them.
    /// Worker 0 gets the result.
    pub fn reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        value: Result<T>,
        merge: impl Fn(&mut T, &T) -> Result<()>,
    ) -> Result<Option<T>> {
        let (mut value, mut stride) = (value.map(Some), 1);
        while stride < self.workers() {
            let (sends, mut kept) = (self.index() % (2 * stride) == stride, None);
            let outgoing = value.map(|mut own| {
                let outgoing = own.take_if(|_| sends).map(|own| (self.index() - stride, own));
                kept = own;
                Vec::from_iter(outgoing)
            });
            let arrived = self.exchange(outgoing)?;
            value = kept
                .map(|mut own| {
                    arrived.iter().try_for_each(|other| merge(&mut own, other)).map(|()| own)
                })
                .transpose();
            stride *= 2;
        }
        value
    }
}

/// Runs `work` on each of this process's workers, once all processes have connected.
pub fn run<T: Send + 'static>(
    flags: Vec<String>,
    timeout: Duration,
    work: impl Fn(&mut Network<'_>) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    use timely::CommunicationConfig::{Cluster, Process, ProcessBinary};
    // timely reports a lost connection by a panic in one of its own threads.
    std::panic::set_hook(Box::new(|panic| {
        abort(&format_args!("another process died or the connection was lost ({panic})"))
    }));
    let config = timely::Config::from_args(flags.into_iter())
        .map_err(|error| format!("timely's flags: {error}"))?;
    match config.communication {
        Cluster { threads: 0, .. } | Process(0) | ProcessBinary(0) => {
            return Err("timely's -w must be at least 1".into());
        }
        Cluster { process, ref addresses, .. } if process >= addresses.len() => {
            return Err("timely's -p must be below -n".into());
        }
        _ => {}
    }
    let (connected, waiting) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if waiting.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
            abort(&format_args!(
                "the other processes did not connect within {} seconds",
                timeout.as_secs()
            ));
        }
    });
    // While it waits for the others, timely writes to stdout, which is for the table alone.
    let (builders, sockets) =
        gag::Gag::stdout().map(|_silence| config.communication.try_build())??;
    drop(connected);
    let workers = timely::execute::execute_from(builders, sockets, config.worker, move |worker| {
        work(&mut Network::new(worker))
    })?;
    workers.join().into_iter().map(|outcome| outcome?).collect()
}
