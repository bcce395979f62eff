#pragma once

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include <ratekit/detail/redis/client/openssl_error.hpp>
#include <ratekit/detail/redis/client/tls_session.hpp>
#include <ratekit/detail/vocabulary/text.hpp>

namespace ratekit::redis::detail {

/// OpenSSL between two buffers in memory. On a socket it would raise SIGPIPE.
///
/// It sends no close_notify: after a fork, the connection that is dropped is still the parent's.
class OpenSslSession final : public TlsSession {
 public:
  enum class HostCheck : bool { Off, On };

  OpenSslSession(SSL_CTX& context, std::string host, HostCheck check)
      : ssl_{SSL_new(&context), &SSL_free}, host_{std::move(host)} {
    if (!ssl_) throw std::bad_alloc{};
    SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (SSL_get_rbio(ssl_.get()) == nullptr || SSL_get_wbio(ssl_.get()) == nullptr) throw std::bad_alloc{};
    SSL_set_connect_state(ssl_.get());
    if (!expectHost(check)) error_ = "TLS: " + ratekit::detail::quote(host_) + " is not a valid server name";
    ERR_clear_error();
  }

  std::string shakeHands(std::string_view fromServer, std::string& toServer) override {
    const std::lock_guard lock{mutex_};
    if (!feed(fromServer)) return error_;
    noteResult(SSL_do_handshake(ssl_.get()));
    drain(toServer);
    return error_;
  }

  [[nodiscard]] bool isEstablished() const override {
    const std::lock_guard lock{mutex_};
    return SSL_is_init_finished(ssl_.get()) == 1;
  }

  std::string encrypt(std::string_view plain, std::string& toServer) override {
    const std::lock_guard lock{mutex_};
    if (!feed({})) return error_;
    std::size_t written = 0;
    if (SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &written) != 1) return error_ = describeFailure();
    drain(toServer);
    return {};
  }

  std::string decrypt(std::string_view fromServer, std::string& plain) override {
    const std::lock_guard lock{mutex_};
    if (!feed(fromServer)) return error_;
    std::size_t size = 0;
    while (SSL_read_ex(ssl_.get(), record_.data(), record_.size(), &size) == 1) plain.append(record_.data(), size);
    noteResult(0);
    return error_;
  }

 private:
  bool expectHost(HostCheck check) {
    // A certificate has neither the zone of an IPv6 address nor the last dot of an absolute name.
    if (host_.find(':') != std::string::npos) host_ = host_.substr(0, host_.find('%'));
    if (host_.ends_with('.')) host_.pop_back();
    // To OpenSSL, an empty name means no check, and a leading dot any subdomain.
    if (host_.empty() || host_.starts_with('.') || host_.find('\0') != std::string::npos) return false;

    const std::unique_ptr<ASN1_OCTET_STRING, decltype(&ASN1_OCTET_STRING_free)> address{a2i_IPADDRESS(host_.c_str()),
                                                                                        &ASN1_OCTET_STRING_free};
    // SNI may not carry an address. This is SSL_set_tlsext_host_name, without that macro's C cast.
    if (!address && SSL_ctrl(ssl_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host_.data()) != 1)
      return false;
    if (check == HostCheck::Off) return true;
    X509_VERIFY_PARAM* expected = SSL_get0_param(ssl_.get());
    X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return (address ? X509_VERIFY_PARAM_set1_ip_asc(expected, host_.c_str())
                    : X509_VERIFY_PARAM_set1_host(expected, host_.data(), host_.size())) == 1;
  }

  /// Begins each operation. False if the session has failed.
  bool feed(std::string_view fromServer) {
    if (!error_.empty()) return false;
    ERR_clear_error();  // SSL_get_error would blame us for what other code on this thread left there
    std::size_t written = 0;
    if (!fromServer.empty() &&
        BIO_write_ex(SSL_get_rbio(ssl_.get()), fromServer.data(), fromServer.size(), &written) != 1)
      error_ = describeFailure();
    return error_.empty();
  }

  void drain(std::string& toServer) {
    std::size_t size = 0;
    while (BIO_read_ex(SSL_get_wbio(ssl_.get()), record_.data(), record_.size(), &size) == 1)
      toServer.append(record_.data(), size);
  }

  void noteResult(int result) {
    const int kind = SSL_get_error(ssl_.get(), result);
    if (kind == SSL_ERROR_NONE || kind == SSL_ERROR_WANT_READ) return;
    error_ = kind == SSL_ERROR_ZERO_RETURN ? "the server closed the connection" : describeFailure();
  }

  [[nodiscard]] std::string describeFailure() const {
    const unsigned long error = takeOpenSslError();
    const std::string words = " (" + describeOpenSslError(error) + ')';
    switch (ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0) {
      case SSL_R_WRONG_VERSION_NUMBER:
      case SSL_R_PACKET_LENGTH_TOO_LONG: return "the server does not speak TLS" + words;
      case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED: return "TLS: the server wants a client certificate" + words;
      // Before TLS 1.3, this alert also stands for a missing certificate.
      case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
        return "TLS: the server wants a client certificate, or shares no cipher with the client" + words;
      case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
      case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
      case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED: return "TLS: the server refuses the client certificate" + words;
      default: break;
    }
    const long verdict = SSL_get_verify_result(ssl_.get());
    if (verdict == X509_V_OK) return "TLS failed" + words;
    return "TLS: the server's certificate " + describeVerdict(verdict) + " (" + X509_verify_cert_error_string(verdict) +
           ')';
  }

  [[nodiscard]] std::string describeVerdict(long verdict) const {
    switch (verdict) {
      case X509_V_ERR_HOSTNAME_MISMATCH:
      case X509_V_ERR_IP_ADDRESS_MISMATCH: return "is not for the host " + ratekit::detail::quote(host_);
      case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
      case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
      case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
      case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
      case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN: return "is from an unknown authority";
      default: return "is not valid";
    }
  }

  mutable std::mutex mutex_;
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  std::string host_;
  std::string error_;  // the first: OpenSSL must not be used after it
  std::array<char, 16'384> record_{};
};

}  // namespace ratekit::redis::detail
