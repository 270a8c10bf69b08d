//! Unix sockets with a name in Linux's abstract namespace.

use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use nix::errno::Errno;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, getsockopt, socket};

use crate::platform::native::SocketHolder;

pub fn bind_name(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// Returns the process that has bound `name`, if any. This never blocks, whatever the holder does.
pub fn holder_of_name(name: &str) -> Option<SocketHolder> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let socket = socket(AddressFamily::Unix, SockType::Stream, flags, None).ok()?;
    let peer = match connect(socket.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes()).ok()?) {
        Ok(()) => getsockopt(&socket, PeerCredentials).ok(),
        Err(Errno::EAGAIN) => None,
        Err(_) => return None,
    };
    Some(SocketHolder {
        uid: peer.map(|peer| peer.uid()),
        pid: peer.and_then(|peer| peer.pid().try_into().ok()).filter(|&pid| pid > 0),
    })
}
