#pragma once

// TLS for redis::Client. Link ratekit::redis_tls, which brings OpenSSL.

#include <openssl/ssl.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include <ratekit/detail/redis/client/openssl_session.hpp>
#include <ratekit/redis.hpp>

namespace ratekit::redis {

/// How a `Client` secures all its connections, to nodes and sentinels too. The files are PEM.
struct Tls {
  /// The authorities to trust. With neither, those of the system.
  std::string caFile{};
  std::string caDirectory{};  ///< as `openssl rehash` prepares it

  /// For a server that wants a client certificate: that, followed by any intermediates.
  std::string certificateFile{};
  std::string keyFile{};  ///< not encrypted; by default the key is read from `certificateFile`

  /// The name that every server's certificate must have, in place of the host that is dialled. It is sent as SNI.
  std::string serverName{};
  /// If false, any certificate from a trusted authority will do.
  bool checkHostName = true;
};

namespace detail {

/// Throws unless `result` is OpenSSL's success.
inline void checkLoaded(int result, const char* setting, const std::string& path) {
  if (result == 1) return;
  fail("cannot use Tls::", setting, " ", quote(path), ": ", describeOpenSslError(takeOpenSslError()));
}

inline void loadAuthorities(SSL_CTX* context, const Tls& tls) {
  if (!tls.caFile.empty()) checkLoaded(SSL_CTX_load_verify_file(context, tls.caFile.c_str()), "caFile", tls.caFile);
  if (!tls.caDirectory.empty()) {
    // OpenSSL would not look at it before a handshake.
    std::error_code error;
    if (std::filesystem::directory_iterator{tls.caDirectory, error}; error)
      fail("cannot use Tls::caDirectory ", quote(tls.caDirectory), ": ", error.message());
    checkLoaded(SSL_CTX_load_verify_dir(context, tls.caDirectory.c_str()), "caDirectory", tls.caDirectory);
  }
  if (tls.caFile.empty() && tls.caDirectory.empty()) SSL_CTX_set_default_verify_paths(context);
}

inline void loadIdentity(SSL_CTX* context, const Tls& tls) {
  if (tls.certificateFile.empty()) {
    if (!tls.keyFile.empty()) fail("Tls::keyFile needs a Tls::certificateFile");
    return;
  }
  checkLoaded(SSL_CTX_use_certificate_chain_file(context, tls.certificateFile.c_str()), "certificateFile",
              tls.certificateFile);
  const X509* certificate = SSL_CTX_get0_certificate(context);

  const std::string& keyFile = tls.keyFile.empty() ? tls.certificateFile : tls.keyFile;
  const std::unique_ptr<BIO, decltype(&BIO_free)> file{BIO_new_file(keyFile.c_str(), "r"), &BIO_free};
  checkLoaded(file ? 1 : 0, "keyFile", keyFile);
  // Without a callback, OpenSSL would ask for a password on the terminal.
  const auto noPassword = [](char* /*buffer*/, int /*size*/, int /*isWriting*/, void* /*data*/) { return -1; };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key{
      PEM_read_bio_PrivateKey(file.get(), nullptr, noPassword, nullptr), &EVP_PKEY_free};
  const bool matches = key && X509_check_private_key(certificate, key.get()) == 1;
  ERR_clear_error();
  if (!key) fail("cannot use Tls::keyFile ", quote(keyFile), ": it holds no private key, or an encrypted one");
  if (!matches) fail("the key in ", quote(keyFile), " does not match the certificate in ", quote(tls.certificateFile));
  checkLoaded(SSL_CTX_use_PrivateKey(context, key.get()), "keyFile", keyFile);
}

inline TlsSessionFactory makeSessionFactory(const Tls& tls) {
  // A dial may still be running at exit, when OpenSSL would free what it uses.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ERR_clear_error();
  const std::shared_ptr<SSL_CTX> context{SSL_CTX_new(TLS_client_method()), &SSL_CTX_free};
  if (!context) fail("cannot set up TLS: ", describeOpenSslError(takeOpenSslError()));
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  // The system's configuration may ask for more.
  if (SSL_CTX_get_min_proto_version(context.get()) < TLS1_2_VERSION)
    SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  loadAuthorities(context.get(), tls);
  loadIdentity(context.get(), tls);

  const auto check = tls.checkHostName ? OpenSslSession::HostCheck::On : OpenSslSession::HostCheck::Off;
  return [context, serverName = tls.serverName, check](const std::string& host) {
    return std::make_unique<OpenSslSession>(*context, serverName.empty() ? host : serverName, check);
  };
}

}  // namespace detail

inline Client::Client(std::string_view url, const Tls& tls, const ClientOptions& options)
    : slots_{detail::urlOf(url, detail::makeSessionFactory(tls), options)} {}

}  // namespace ratekit::redis
