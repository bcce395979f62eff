#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>

#include "process.hpp"

/// The PEM files of a certificate, of its key, and of the authority that signed it.
struct Identity {
  std::string certificateFile;
  std::string keyFile;
  std::string caFile;
};

/// A certificate authority that nothing else trusts. Its files last as long as it does.
class Authority {
 public:
  Authority() : certificate_{draft("authority " + (scratch_ / ""), *key_, std::chrono::hours{24})} {
    sign(*certificate_, NID_basic_constraints, "critical,CA:TRUE");
    require(PEM_write_bio_X509(create(caFile()).get(), certificate_.get()));
  }

  [[nodiscard]] std::string caFile() const { return scratch_ / "ca.pem"; }

  /// For a server or a client. With a negative `lifetime`, it has expired.
  Identity issue(const std::string& names = "DNS:localhost,IP:127.0.0.1",
                 std::chrono::seconds lifetime = std::chrono::hours{24}) {
    const Key key = makeKey();
    const Certificate certificate = draft("ratekit test", *key, lifetime);
    sign(*certificate, NID_subject_alt_name, names);
    const std::string stem = scratch_ / std::to_string(serial_);
    require(PEM_write_bio_X509(create(stem + ".pem").get(), certificate.get()));
    require(PEM_write_bio_PrivateKey(create(stem + ".key").get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr));
    return {stem + ".pem", stem + ".key", caFile()};
  }

 private:
  using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
  using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

  static void require(int result) {
    if (result <= 0) throw std::runtime_error{"cannot make a certificate"};
  }

  static Key makeKey() { return {EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), &EVP_PKEY_free}; }

  static std::unique_ptr<BIO, decltype(&BIO_free)> create(const std::string& path) {
    return {BIO_new_file(path.c_str(), "w"), &BIO_free};
  }

  Certificate draft(const std::string& commonName, EVP_PKEY& key, std::chrono::seconds lifetime) {
    Certificate certificate{X509_new(), &X509_free};
    X509_set_version(certificate.get(), X509_VERSION_3);
    ASN1_INTEGER_set(X509_get_serialNumber(certificate.get()), ++serial_);
    X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -86'400);
    X509_gmtime_adj(X509_getm_notAfter(certificate.get()), lifetime.count());
    require(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate.get()), "CN", MBSTRING_ASC,
                                       reinterpret_cast<const unsigned char*>(commonName.c_str()), -1, -1, 0));
    require(X509_set_pubkey(certificate.get(), &key));
    return certificate;
  }

  void sign(X509& certificate, int extensionKind, const std::string& value) const {
    const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension{
        X509V3_EXT_conf_nid(nullptr, nullptr, extensionKind, value.c_str()), &X509_EXTENSION_free};
    require(extension ? X509_add_ext(&certificate, extension.get(), -1) : 0);
    require(X509_set_issuer_name(&certificate, X509_get_subject_name(certificate_.get())));
    require(X509_sign(&certificate, key_.get(), EVP_sha256()));
  }

  Scratch scratch_;
  long serial_ = 0;
  Key key_ = makeKey();
  Certificate certificate_;
};
