//! What a guest can reach through the card and the real passt.

mod guest;
mod host;

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use despina_test_support::{eventually, let_other_threads_run};
use despina_vmm::network::{Access, Forward, Protocol};

use self::guest::{ACK, Guest, SYN, TCP, UDP, udp_header, with_passt};
use self::host::{ROUTER_V4, ROUTER_V6};

const DHCP_ROUTER: u8 = 3;
const DHCP_NAME_SERVER: u8 = 6;
const SERVICE_PORT: u16 = 7000;
const RETRANSMISSION_DELAY: Duration = Duration::from_millis(100);
/// It only keeps a failure from being a hang.
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));

fn at(address: &str, port: u16) -> SocketAddr {
    SocketAddr::new(address.parse().unwrap(), port)
}

fn bind_udp(address: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(TIMEOUT).unwrap();
    socket
}

fn receive(socket: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    let mut buffer = [0; 100];
    let (size, sender) = socket.recv_from(&mut buffer).unwrap();
    (buffer[..size].to_vec(), sender)
}

/// Listens on TCP and UDP.
struct Service {
    tcp: TcpListener,
    udp: UdpSocket,
}

impl Service {
    fn new(address: SocketAddr) -> Self {
        Self {
            tcp: TcpListener::bind(address).unwrap(),
            udp: bind_udp(address),
        }
    }

    /// The guest gets an answer over UDP, from the address that it asked.
    fn assert_reached(&self, guest: &mut Guest<'_>, address: SocketAddr, port: u16) {
        guest.send_udp(port, address, b"question");
        let (question, asker) = receive(&self.udp);
        assert_eq!(question, b"question");
        self.udp.send_to(b"answer", asker).unwrap();
        let answer = guest.receive(UDP, port);
        assert_eq!(
            (answer.sender(), answer.datagram()),
            (address, &b"answer"[..])
        );
    }

    fn assert_connected(&self, guest: &mut Guest<'_>, address: SocketAddr, port: u16) {
        guest.send_tcp(port, address, SYN, 0, &[]);
        assert_eq!(guest.receive(TCP, port).bytes[13], SYN | ACK);
        self.tcp.accept().unwrap();
    }

    fn assert_unreached(&self) {
        self.tcp.set_nonblocking(true).unwrap();
        self.udp.set_nonblocking(true).unwrap();
        let outcomes = [
            self.tcp.accept().map(drop),
            self.udp.recv(&mut [0]).map(drop),
        ];
        let outcomes = outcomes.map(|outcome| outcome.map_err(|error| error.kind()));
        assert_eq!(
            outcomes,
            [Err(ErrorKind::WouldBlock); 2],
            "at {:?}",
            self.tcp.local_addr()
        );
    }
}

fn gateways(guest: &mut Guest<'_>) -> [IpAddr; 2] {
    [
        guest.ask_dhcp(DHCP_ROUTER).unwrap(),
        guest.solicit_router().0,
    ]
}

#[test]
fn the_hosts_loopback_is_out_of_reach_by_any_address() {
    const DESTINATION_OPTIONS: u8 = 60;
    if !host::enter() {
        return;
    }
    let private =
        ["127.0.0.1", "127.0.0.53", "::1"].map(|address| Service::new(at(address, SERVICE_PORT)));
    let private_dns = Service::new(at("::1", 53));
    let public = Service::new(at(ROUTER_V4, SERVICE_PORT));
    // With the second, passt itself would let the guest through.
    for (name_server, first_port) in [(ROUTER_V4, 2000), ("127.0.0.53", 3000)] {
        host::set_name_server(name_server);
        let machine = with_passt(Access::new(Vec::new(), false));
        let mut guest = Guest::new(&machine);
        let gateways = gateways(&mut guest);
        let others =
            "127.0.0.1 127.0.0.53 0.0.0.0 ::1 :: ::ffff:127.0.0.1 ::ffff:0.0.0.0 ::ffff:10.0.2.2";
        let others = others.split(' ').map(|address| address.parse().unwrap());
        for (port, address) in (first_port..).zip(others.chain(gateways)) {
            guest.send_udp(port, (address, SERVICE_PORT).into(), b"hello");
            guest.send_tcp(port, (address, SERVICE_PORT).into(), SYN, 0, &[]);
        }
        guest.send_udp(first_port + 50, (gateways[1], 53).into(), b"hello");
        let options = [UDP, 0, 1, 4, 0, 0, 0, 0];
        let datagram = udp_header(first_port + 51, (gateways[1], SERVICE_PORT).into(), 0);
        guest.send(
            gateways[1],
            DESTINATION_OPTIONS,
            &[&options, &datagram[..]].concat(),
        );

        public.assert_reached(&mut guest, at(ROUTER_V4, SERVICE_PORT), first_port + 52);
        public.assert_connected(&mut guest, at(ROUTER_V4, SERVICE_PORT), first_port + 52);
        let_other_threads_run();
        for service in private.iter().chain([&private_dns]) {
            service.assert_unreached();
        }
    }
}

#[test]
fn the_gateway_leads_to_the_hosts_loopback_if_asked() {
    if !host::enter() {
        return;
    }
    host::set_name_server(ROUTER_V4);
    let machine = with_passt(Access::new(Vec::new(), true));
    let mut guest = Guest::new(&machine);
    let [gateway_v4, gateway_v6] = gateways(&mut guest);
    assert_eq!(
        [gateway_v4.to_string(), gateway_v6.to_string()],
        ["10.0.2.2", "fe80::2"]
    );
    for (gateway, loopback, port) in [(gateway_v4, "127.0.0.1", 2000), (gateway_v6, "::1", 2001)] {
        let service = Service::new(at(loopback, SERVICE_PORT));
        service.assert_reached(&mut guest, (gateway, SERVICE_PORT).into(), port);
        service.assert_connected(&mut guest, (gateway, SERVICE_PORT).into(), port);
    }
}

#[test]
fn the_name_server_that_the_guest_is_told_of_is_the_hosts_wherever_that_is() {
    if !host::enter() {
        return;
    }
    let mut port = 2000;
    for address in [ROUTER_V4, "127.0.0.1", "127.0.0.53", ROUTER_V6, "::1"] {
        host::set_name_server(address);
        let server = Service::new(at(address, 53));
        for host_loopback in [false, true] {
            let machine = with_passt(Access::new(Vec::new(), host_loopback));
            let mut guest = Guest::new(&machine);
            let told = if address.contains(':') {
                guest.solicit_router().1
            } else {
                guest.ask_dhcp(DHCP_NAME_SERVER)
            };
            let told = SocketAddr::new(told.expect(address), 53);
            port += 1;
            server.assert_reached(&mut guest, told, port);
            // Debian 12's passt takes TCP to no address of the loopback but the first.
            if address != "127.0.0.53" {
                server.assert_connected(&mut guest, told, port);
            }
        }
    }
}

#[test]
fn forwarded_ports_carry_answers_and_open_nothing_else() {
    if !host::enter() {
        return;
    }
    host::set_name_server(ROUTER_V4);
    for (loopback, port, guest_port) in [("127.0.0.1", 3390, 3389), ("::1", 3391, 3391)] {
        let private = Service::new(at(loopback, SERVICE_PORT));
        // The last passt may still be listening, so each gets ports of its own.
        for (count, offset) in [(1, 0), (2, 10)] {
            let host = at(loopback, port + offset);
            let guest_port = guest_port + offset;
            let forwards = [Protocol::Tcp, Protocol::Udp].map(|protocol| Forward {
                protocol,
                host,
                guest_port,
            });
            let machine = with_passt(Access::new(forwards[..count].to_vec(), false));
            let mut guest = Guest::new(&machine);
            gateways(&mut guest);

            let mut stream = TcpStream::connect(host).unwrap();
            stream.set_read_timeout(Some(RETRANSMISSION_DELAY)).unwrap();
            let opening = guest.receive(TCP, guest_port);
            let next = u32::from_be_bytes(opening.bytes[4..8].try_into().unwrap()).wrapping_add(1);
            guest.send_tcp(guest_port, opening.sender(), SYN | ACK, next, &[]);
            // Debian 12's passt ends the handshake only with the client's first data, and can spin
            // for ever on data that the guest sends before that.
            stream.write_all(b"hello").unwrap();
            assert!(guest.receive(TCP, guest_port).bytes.ends_with(b"hello"));
            let mut greeting = [0; 7];
            eventually("the client is greeted", || {
                guest.send_tcp(guest_port, opening.sender(), ACK, next, b"welcome");
                stream.read_exact(&mut greeting).is_ok()
            });
            assert_eq!(&greeting, b"welcome");

            if count == 2 {
                let client = bind_udp(at(loopback, 0));
                client.send_to(b"question", host).unwrap();
                let asker = guest.receive(UDP, guest_port).sender();
                guest.send_udp(guest_port, (asker.ip(), SERVICE_PORT).into(), b"hello");
                guest.send_udp(guest_port, asker, b"answer");
                assert_eq!(receive(&client).0, b"answer");
                private.assert_unreached();
            }
        }
    }
}
