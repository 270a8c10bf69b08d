//! The process that holds a named socket.

#[derive(Clone, Copy)]
pub struct SocketHolder {
    /// The holder's user. Like `pid`, it is unknown while the socket's backlog is full.
    pub uid: Option<u32>,
    pub pid: Option<u32>,
}
