//! A process with a server's name that holds a listening socket. The test answers on that socket.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use crate::support::host::Host;

#[derive(Clone)]
pub struct Request {
    pub time: Instant,
    /// The request's first line, and then its headers.
    pub lines: Vec<String>,
}

pub struct Mock {
    pub listener: TcpListener,
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

pub fn reply(stream: &mut TcpStream, status: u16, body: &str) {
    _ = write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len());
}

impl Mock {
    /// `answer` is given the path, and the seconds since the start.
    pub fn raw(address: &str, answer: impl Fn(&mut TcpStream, &str, f64) + Send + 'static) -> Self {
        let (listener, start) = (TcpListener::bind(address).unwrap(), Instant::now());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (accepting, log) = (listener.try_clone().unwrap(), Arc::clone(&requests));
        thread::spawn(move || {
            for mut stream in accepting.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let lines: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let path = lines.first().and_then(|line| line.split(' ').nth(1)).map(String::from);
                log.lock().unwrap().push(Request { time: Instant::now(), lines });
                answer(&mut stream, &path.unwrap_or_default(), start.elapsed().as_secs_f64());
            }
        });
        Self { port: listener.local_addr().unwrap().port(), listener, requests }
    }

    pub fn new(page: impl Fn(&str, f64) -> String + Send + 'static) -> Self {
        Self::raw("127.0.0.1:0", move |stream, path, time| reply(stream, 200, &page(path, time)))
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn socket(&self) -> OwnedFd {
        self.listener.try_clone().unwrap().into()
    }

    /// Starts a process with this command line, in which `PORT` is the mock's. Returns its PID.
    pub fn start(&self, host: &mut Host, line: &str) -> u32 {
        let mut command = self.command(host, line, "sleep 600; :");
        host.start(&mut command)
    }

    /// Like `start`, with a child for each GPU. `workers` are the children's command lines.
    pub fn start_with(&self, host: &mut Host, line: &str, workers: &[&str]) -> Vec<u32> {
        let file = |number| format!("{}.{number}", self.port);
        let start = |(number, title)| {
            format!("bash -c 'echo $$ > {}; exec -a \"{title}\" sleep 600' &\n", file(number))
        };
        let script: String = workers.iter().enumerate().map(start).collect();
        let mut command = self.command(host, line, &format!("{script}wait"));
        host.start(&mut command);
        (0..workers.len()).map(|number| host.pid_in(&file(number))).collect()
    }

    pub fn command(&self, host: &Host, line: &str, script: &str) -> Command {
        let line = line.replace("PORT", &self.port.to_string());
        let mut words = line.split(' ');
        let file = format!("{}/{}", self.port, words.next().unwrap());
        host.machine.put(&file, script);
        let mut command = Command::new("sh");
        command.arg(host.machine.path(&file)).args(words).stdin(self.socket());
        command
    }
}

/// The metrics of a vLLM that makes 100 tokens a second for two requests.
pub fn vllm_page(seconds: f64) -> String {
    let series = [
        ("generation_tokens_total", (seconds * 100.0).floor()),
        ("generation_tokens_created", 1.7e9),
        ("num_requests_running", 2.0),
        ("num_requests_waiting", 3.0),
        ("num_requests_waiting_by_reason", 3.0),
        ("kv_cache_usage_perc", 0.415),
        ("gpu_cache_usage_perc", 0.415),
    ];
    let line =
        |(name, value)| format!("vllm:{name}{{engine=\"0\",model_name=\"org/chat\"}} {value:?}\n");
    series.map(line).concat()
}
