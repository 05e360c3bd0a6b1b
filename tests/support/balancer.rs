//! Stands where a Service would: it hands each TCP connection to the next replica's webhook.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, copy, copy_bidirectional, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::{Operator, runtime};

type Connections = (CancellationToken, JoinSet<io::Result<u64>>);

pub struct Balancer {
    pub address: SocketAddr,
    backends: Arc<Mutex<Vec<String>>>,
    connections: Arc<Mutex<Connections>>,
    task: JoinHandle<()>,
}

impl Balancer {
    pub fn start() -> Self {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).expect("listen on loopback");
        let (address, backends) = (listener.local_addr().expect("it is bound"), Arc::default());
        let connections = Arc::default();
        let task = runtime().spawn(accept(listener, Arc::clone(&backends), Arc::clone(&connections)));
        Self { address, backends, connections, task }
    }

    /// Open connections stay where they are. Take a replica out before it ends, since its port is then anyone's.
    #[track_caller]
    pub fn route(&self, replicas: &[&Operator]) {
        let addresses = replicas.iter().map(|replica| replica.webhook_address()).collect();
        *self.backends.lock() = addresses;
    }

    /// Every call fails at once while `action` runs.
    pub fn while_closed<T>(&self, action: impl FnOnce() -> T) -> T {
        let backends = std::mem::take(&mut *self.backends.lock());
        self.close_connections();
        let result = action();
        *self.backends.lock() = backends;
        result
    }

    /// From now on a connection gets no answer, as behind a firewall, for as long as the listener lives.
    pub fn swallow(&self) -> std::net::TcpListener {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        *self.backends.lock() = vec![silent.local_addr().expect("it is bound").to_string()];
        self.close_connections();
        silent
    }

    /// Returns once the callers have closed their ends too, so that no later call goes out on one of them.
    pub fn close_connections(&self) {
        let (closing, mut connections) = std::mem::take(&mut *self.connections.lock());
        closing.cancel();
        runtime().block_on(async { while connections.join_next().await.is_some() {} });
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, backends: Arc<Mutex<Vec<String>>>, connections: Arc<Mutex<Connections>>) {
    for turn in 0_usize.. {
        let Ok((mut client, _)) = listener.accept().await else { continue };
        let backends = backends.lock().clone();
        let Some(backend) = backends.get(turn % backends.len().max(1)).cloned() else { continue };
        let (closing, tasks) = &mut *connections.lock();
        let closing = closing.clone();
        tasks.spawn(async move {
            let mut server = TcpStream::connect(backend).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            closing.run_until_cancelled(copy_bidirectional(&mut client, &mut server)).await;
            client.shutdown().await?;
            copy(&mut client, &mut sink()).await
        });
    }
}
