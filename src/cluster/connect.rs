//! A connection between each two processes, once both have said who they are.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::settings::{Cluster, failure};
use crate::error::Result;

const GREETING: &[u8] = b"subspaces cluster 1\n";
const PAUSE: Duration = Duration::from_millis(10);
/// After a disagreement, processes that start this much later still hear of it.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Hello {
    process: usize,
    /// What all must agree on, each with its name.
    terms: Vec<(String, String)>,
}

/// A connection whose other end has yet to say who it is.
struct Caller {
    stream: TcpStream,
    heard: Vec<u8>,
    /// The process that was dialled, if this end dialled.
    dialled: Option<usize>,
}

impl Caller {
    fn greet(mut stream: TcpStream, hello: &[u8], dialled: Option<usize>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.write_all(hello)?;
        stream.set_nonblocking(true)?;
        Ok(Self { stream, heard: Vec::new(), dialled })
    }

    /// It reads a byte at a time, so as to take nothing of what follows.
    fn listen(&mut self) -> io::Result<Option<Hello>> {
        let mut byte = [0];
        loop {
            match self.stream.read_exact(&mut byte) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                outcome => outcome?,
            }
            self.heard.extend(byte);
            match self.heard.strip_prefix(GREETING) {
                Some([text @ .., b'\n']) => return Ok(Some(serde_json::from_slice(text)?)),
                Some(text) if text.len() < 1 << 16 => {}
                None if GREETING.starts_with(&self.heard) => {}
                _ => return Err(ErrorKind::InvalidData.into()),
            }
        }
    }
}

fn dial(host: &str) -> io::Result<TcpStream> {
    let tries = host
        .to_socket_addrs()?
        .map(|address| TcpStream::connect_timeout(&address, Duration::from_secs(1)));
    tries.reduce(Result::or).unwrap_or(Err(ErrorKind::NotFound.into()))
}

/// A stream to each other process, and `None` for this one. Each dials those before it.
pub(super) fn to_all(cluster: &Cluster) -> Result<Vec<Option<TcpStream>>> {
    let Cluster { workers, process: own, hosts, job, timeout } = cluster;
    let terms = [
        ("job", format!("{job:?}")),
        ("-n", hosts.len().to_string()),
        ("-w", workers.to_string()),
        ("version of subspaces", env!("CARGO_PKG_VERSION").to_owned()),
    ];
    let ours =
        Hello { process: *own, terms: terms.map(|(name, value)| (name.to_owned(), value)).into() };
    let hello = [GREETING, &serde_json::to_vec(&ours).map_err(failure)?, b"\n"].concat();
    let listener = TcpListener::bind(&hosts[*own])
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    let listener = listener.map_err(|error| {
        let hint = if error.kind() == ErrorKind::AddrInUse {
            "; another job or process has these hosts and this number"
        } else {
            ""
        };
        failure(format!("process {own} cannot listen on {}: {error}{hint}", hosts[*own]))
    })?;

    let (mut streams, mut callers) =
        (Vec::from_iter(hosts.iter().map(|_| None)), Vec::<Caller>::new());
    let (start, mut patience, mut dispute, mut trouble) =
        (Instant::now(), *timeout, None, String::new());
    while let Some(absent) = (0..hosts.len()).find(|&k| k != *own && streams[k].is_none()) {
        if start.elapsed() > patience {
            let (host, seconds) = (&hosts[absent], timeout.as_secs_f64());
            return Err(failure(dispute.unwrap_or(format!(
                "process {absent} at {host} did not connect within {seconds} seconds{trouble}"
            ))));
        }
        for k in (0..*own).filter(|&k| streams[k].is_none()) {
            if callers.iter().all(|caller| caller.dialled != Some(k)) {
                match dial(&hosts[k]).and_then(|stream| Caller::greet(stream, &hello, Some(k))) {
                    Ok(caller) => callers.push(caller),
                    Err(error) => trouble = format!("; {}: {error}", hosts[k]),
                }
            }
        }
        while let Ok((stream, _)) = listener.accept() {
            callers.extend(Caller::greet(stream, &hello, None));
        }
        for mut caller in std::mem::take(&mut callers) {
            let theirs = match caller.listen() {
                Ok(Some(theirs)) => theirs,
                Ok(None) => {
                    callers.push(caller);
                    continue;
                }
                // A port scan or a health check must not end the job.
                Err(_) => {
                    trouble = "; a connection came from something that is no process of a cluster"
                        .to_owned();
                    continue;
                }
            };
            let other = theirs.process;
            let is_expected = caller.dialled.map_or(other > *own, |k| k == other)
                && streams.get(other).is_some_and(Option::is_none);
            let cause = match ours.terms.iter().zip(&theirs.terms).find(|(a, b)| a != b) {
                Some(((name, here), (_, there))) => Some(format!(
                    "the processes differ in their {name}: {here} in process {own}, and {there} in process {other}"
                )),
                None => (!is_expected).then(|| {
                    format!("two processes have the number {other}, or their hosts differ")
                }),
            };
            if dispute.is_none() && cause.is_some() {
                (dispute, patience) = (cause, start.elapsed() + GRACE);
            }
            if let Some(place) = streams.get_mut(caller.dialled.unwrap_or(other)) {
                *place = Some(caller.stream);
            }
        }
        std::thread::sleep(PAUSE);
    }
    dispute.map_or(Ok(streams), |cause| Err(failure(cause)))
}
