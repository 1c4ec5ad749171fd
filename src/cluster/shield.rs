//! A socket on which timely never meets an error, since it answers one with a panic.

use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use timely_communication::allocator::zero_copy::stream::Stream;

/// The header of one of timely's frames is six big-endian words, and the fifth is its length. A
/// header of zeros is its farewell.
const HEADER: usize = 48;
const LENGTH: std::ops::Range<usize> = 32..40;

/// It hands on whole frames only. When the other end dies or falls silent, it tells `on_loss`, and
/// gives timely the farewell that was not sent.
pub(super) struct Shield {
    socket: TcpStream,
    process: usize,
    timeout: Duration,
    on_loss: Arc<dyn Fn(String) + Send + Sync>,
    frame: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Shield {
    pub fn new(
        socket: TcpStream,
        process: usize,
        timeout: Duration,
        on_loss: Arc<dyn Fn(String) + Send + Sync>,
    ) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(timeout))?;
        Ok(Self { socket, process, timeout, on_loss, frame: Cursor::default(), has_ended: false })
    }

    fn next_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut frame = vec![0; HEADER];
        self.socket.read_exact(&mut frame)?;
        let length = frame[LENGTH].iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
        let found = (&self.socket).take(length).read_to_end(&mut frame)?;
        if found as u64 == length { Ok(frame) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    fn lose(&self, error: &io::Error) {
        let (process, seconds) = (self.process, self.timeout.as_secs_f64());
        (self.on_loss)(match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!("another process has not answered for {seconds} seconds: number {process}")
            }
            _ => {
                format!("another process died, or the connection to it was lost: number {process}")
            }
        });
        // This frees a write that waits for a frozen reader.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl Read for Shield {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.frame.position() == self.frame.get_ref().len() as u64 && !self.has_ended {
            let frame =
                self.next_frame().inspect_err(|error| self.lose(error)).unwrap_or(vec![0; HEADER]);
            (self.has_ended, self.frame) = (frame.len() == HEADER, Cursor::new(frame));
        }
        self.frame.read(buffer)
    }
}

/// A write that fails is dropped, since the reader meets the same fault and reports it.
impl Write for Shield {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = self.socket.write_all(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Shield {
    fn try_clone(&self) -> io::Result<Self> {
        Self::new(self.socket.try_clone()?, self.process, self.timeout, self.on_loss.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.socket.shutdown(how).or(Ok(()))
    }
}
