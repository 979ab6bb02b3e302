//! Makes a real ZooKeeper behave as ClickHouse Keeper's source says that Keeper does.
//!
//! It is stricter than Keeper: whatever goes beyond plain reads is recorded as an offence and drops the
//! connection. That includes multi-reads, whose failures Keeper frames differently.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;

/// The two replies differ here, which shows the word that a figure came from.
pub const SRVR_ZNODES: f64 = 101.0;
pub const MNTR_ZNODES: f64 = 102.0;

const VERSION: &str = "v25.8.2.1-lts";
const NOT_SERVING: &str = "This instance is not currently serving requests";
const NOT_READY_PROTOCOL: i32 = 42;
const CONNECT_REPLY_BYTES: usize = 36;
/// Within a connect packet.
const SESSION_ID: Range<usize> = 16..24;
/// exists, getData, getChildren and getChildren2, which all end with a watch flag.
const READS: [i32; 4] = [3, 4, 8, 12];
/// ping, auth and close.
const UPKEEP: [i32; 3] = [11, 100, -11];

struct State {
    ready: bool,
    words: &'static [&'static str],
    sessions: Vec<TcpStream>,
    offences: Vec<String>,
}

struct Shared {
    upstream_port: u16,
    state: Mutex<State>,
}

pub struct KeeperProxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl KeeperProxy {
    pub fn start(upstream_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("a listener has an address");
        let state =
            State { ready: true, words: &["srvr", "mntr"], sessions: Vec::new(), offences: Vec::new() };
        let shared = Arc::new(Shared { upstream_port, state: Mutex::new(state) });
        let alive = Arc::downgrade(&shared);
        thread::spawn(move || accept(&listener, &alive));
        Self { address, shared }
    }

    pub fn address(&self) -> String {
        self.address.to_string()
    }

    pub fn allow_words(&self, words: &'static [&'static str]) {
        self.shared.state().words = words;
    }

    /// Either way, the open sessions end.
    pub fn set_ready(&self, ready: bool) {
        let mut state = self.shared.state();
        state.ready = ready;
        for session in state.sessions.drain(..) {
            let _ = session.shutdown(Shutdown::Both);
        }
    }

    pub fn offences(&self) -> Vec<String> {
        self.shared.state().offences.clone()
    }
}

fn accept(listener: &TcpListener, alive: &Weak<Shared>) {
    for mut client in listener.incoming().flatten() {
        let Some(shared) = alive.upgrade() else { return };
        thread::spawn(move || {
            let _ = shared.serve(&mut client);
            let _ = client.shutdown(Shutdown::Both);
        });
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread panics with the lock")
    }

    fn offence(&self, what: String) -> io::Result<()> {
        self.state().offences.push(what);
        Ok(())
    }

    fn serve(&self, client: &mut TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut first = [0; 4];
        client.read_exact(&mut first)?;
        if first.iter().all(u8::is_ascii_lowercase) {
            return self.answer_word(client, &String::from_utf8_lossy(&first));
        }
        match u32::from_be_bytes(first) {
            44 | 45 => {
                let connect = read_frame(&mut first.as_slice().chain(&mut *client))?;
                self.open_session(client, connect)
            }
            length => self.offence(format!("a connect packet of {length} bytes")),
        }
    }

    fn answer_word(&self, client: &mut TcpStream, word: &str) -> io::Result<()> {
        let serving = match word {
            "srvr" => format!(
                "ClickHouse Keeper version: {VERSION}\nLatency min/avg/max: 0/1/9\nReceived: 7\nSent: 7\n\
                 Connections: 2\nOutstanding: 0\nZxid: 0x2a\nMode: standalone\nNode count: {SRVR_ZNODES}\n"
            ),
            "mntr" => format!(
                "zk_version\t{VERSION}\nzk_avg_latency\t1\nzk_max_latency\t9\nzk_outstanding_requests\t0\n\
                 zk_server_state\tstandalone\nzk_znode_count\t{MNTR_ZNODES}\nzk_synced_followers\t0\n"
            ),
            _ => return self.offence(format!("the word {word}")),
        };
        let state = self.state();
        if !state.words.contains(&word) {
            return Ok(());
        }
        client.write_all(if state.ready { serving.as_bytes() } else { NOT_SERVING.as_bytes() })
    }

    fn open_session(&self, client: &mut TcpStream, mut connect: Vec<u8>) -> io::Result<()> {
        {
            let mut state = self.state();
            if !state.ready {
                return write_frame(client, &not_ready_reply());
            }
            state.sessions.push(client.try_clone()?);
        }
        // Keeper never resumes a session.
        connect[SESSION_ID].fill(0);
        let mut server = TcpStream::connect(("127.0.0.1", self.upstream_port))?;
        server.set_nodelay(true)?;
        write_frame(&mut server, &connect)?;
        let mut reply = read_frame(&mut server)?;
        reply.truncate(CONNECT_REPLY_BYTES);
        write_frame(client, &reply)?;

        let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || {
            let _ = io::copy(&mut from_server, &mut to_client);
            let _ = to_client.shutdown(Shutdown::Both);
        });
        let result = self.forward_requests(client, &mut server);
        let _ = server.shutdown(Shutdown::Both);
        result
    }

    fn forward_requests(&self, client: &mut TcpStream, server: &mut TcpStream) -> io::Result<()> {
        loop {
            let request = read_frame(client)?;
            let Some(&[a, b, c, d]) = request.get(4..8) else {
                return self.offence(format!("the request {request:?}"));
            };
            let opcode = i32::from_be_bytes([a, b, c, d]);
            let is_plain_read = READS.contains(&opcode) && request.last() == Some(&0);
            if !is_plain_read && !UPKEEP.contains(&opcode) {
                return self.offence(format!("the opcode {opcode}, or a watch with it"));
            }
            write_frame(server, &request)?;
        }
    }
}

/// The protocol version, the session's timeout and id, and a password of 16 bytes.
fn not_ready_reply() -> Vec<u8> {
    let mut reply = [NOT_READY_PROTOCOL, 30_000, 0, 0, 16].map(i32::to_be_bytes).concat();
    reply.resize(CONNECT_REPLY_BYTES, 0);
    reply
}

fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame)?;
    Ok(frame)
}

fn write_frame(stream: &mut TcpStream, frame: &[u8]) -> io::Result<()> {
    let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
    stream.write_all(&[length.to_be_bytes().as_slice(), frame].concat())
}
