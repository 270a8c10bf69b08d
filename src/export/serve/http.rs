//! Just enough HTTP for Prometheus: one request on each connection, and no body.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{self, AddressFamily, SocketType, sockopt};

const MAX_REQUEST: usize = 8192;
const MAX_HEADERS: usize = 64;
const MAX_DRAIN: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The limit leaves room for gputop's other files under the usual limit of 1024 descriptors.
const MAX_CONNECTIONS: usize = 512;

type Status = &'static str;

struct Request {
    path: String,
    wants_body: bool,
}

/// Binds to `address`. `[::]` accepts IPv4 too, whatever the system's default, and falls back to
/// IPv4 alone on a system without IPv6.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = match net::socket(family, SocketType::STREAM, None) {
        Err(Errno::AFNOSUPPORT) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            return listen((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        socket => socket?,
    };
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, MAX_CONNECTIONS as i32)?;
    Ok(socket.into())
}

/// Serves the text that `page` gives for a path, for ever.
///
/// Each connection has a thread. When there are too many, the oldest makes way for the new one.
pub fn serve(
    listener: &TcpListener,
    page: impl Fn(&str) -> Option<Arc<str>> + Clone + Send + 'static,
) {
    let mut open: VecDeque<Weak<TcpStream>> = VecDeque::new();
    for connection in listener.incoming() {
        let Ok(stream) = connection.map(Arc::new) else {
            // Most likely we are out of descriptors, which takes a moment to pass.
            thread::sleep(Duration::from_millis(50));
            continue;
        };
        open.retain(|stream| stream.strong_count() > 0);
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front().and_then(|oldest| oldest.upgrade())
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        open.push_back(Arc::downgrade(&stream));
        let page = page.clone();
        drop(thread::Builder::new().name("scrape".into()).spawn(move || answer(&stream, page)));
    }
}

fn answer(mut stream: &TcpStream, page: impl Fn(&str) -> Option<Arc<str>>) -> io::Result<()> {
    let request = read_request(stream)?;
    let (status, body) = match request.as_ref().map(|request| page(&request.path)) {
        Ok(Some(body)) => ("200 OK", body),
        Ok(None) => ("404 Not Found", "The metrics are at /metrics\n".into()),
        Err(&status) => (status, format!("{status}\n").into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\n\
         Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\n\
         Allow: GET, HEAD\r\n\
         Connection: close\r\n\r\n",
        body.len()
    );
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(head.as_bytes())?;
    if request.map_or(true, |request| request.wants_body) {
        stream.write_all(body.as_bytes())?;
    }
    // Closing with input unread would reset the connection, and the client could lose the answer.
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut stream.take(MAX_DRAIN), &mut io::sink()).map(drop)
}

fn read_request(mut stream: &TcpStream) -> io::Result<Result<Request, Status>> {
    let (mut buffer, mut length) = (vec![0; MAX_REQUEST], 0);
    let deadline = Instant::now() + TIMEOUT;
    while length < MAX_REQUEST {
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut buffer[length..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            more => length += more,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        match (head.parse(&buffer[..length]), head.method, head.path) {
            (Ok(httparse::Status::Partial), ..) => {}
            (Ok(_), Some(method @ ("GET" | "HEAD")), Some(target)) => {
                let path = target.split_once('?').map_or(target, |(path, _)| path).into();
                return Ok(Ok(Request { path, wants_body: method == "GET" }));
            }
            (Ok(_), ..) => return Ok(Err("405 Method Not Allowed")),
            (Err(httparse::Error::TooManyHeaders), ..) => break,
            (Err(_), ..) => return Ok(Err("400 Bad Request")),
        }
    }
    Ok(Err("431 Request Header Fields Too Large"))
}
